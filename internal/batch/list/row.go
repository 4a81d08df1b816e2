package list

import (
	"slices"

	"cosmos/internal/settings"
)

// A Row is one item of a list, with its keys as they were written. It may expand into several jobs.
type Row struct {
	Line     int
	Entries  settings.Layer
	sections []section // only NVIDIA's lists have these
	fault    error     // why it cannot run, if its translation found that
}

// A section is a key whose value has keys of its own.
type section struct {
	key string
	Row
}

// maxDepth bounds the nesting of sections. NVIDIA's lists need 2.
const maxDepth = 8

// Add gives the row a key.
func (r *Row) Add(key string, line int, values ...string) {
	r.Entries = append(r.Entries, settings.Entry{Key: key, Values: values, Origin: settings.Origin{Line: line}})
}

// index returns the place of the entry with a canonical key, or -1.
func (r *Row) index(key string) int {
	return slices.IndexFunc(r.Entries, func(e settings.Entry) bool { return canonical(e.Key) == key })
}

func (r *Row) has(key string) bool { return r.index(key) >= 0 }

func (r *Row) section(key string) *Row {
	for i := range r.sections {
		if canonical(r.sections[i].key) == key {
			return &r.sections[i].Row
		}
	}
	return nil
}

// inherit adds the keys of other that r lacks.
func (r *Row) inherit(other Row) {
	own := map[string]bool{}
	for _, e := range r.Entries {
		own[canonical(e.Key)] = true
	}
	for _, e := range other.Entries {
		if !own[canonical(e.Key)] {
			r.Entries = append(r.Entries, e)
		}
	}
}

// isAside reports whether a key's value is passed over, whatever its shape: a note, or cosmos-framework's "extra".
func isAside(key string) bool { return IsNote(key) || key == "extra" }

func nested(key string, line int) error {
	return errorAt(line, "%.40q must have a plain value or a list of those; the file is the list of jobs itself, and nothing in a job is nested", key)
}
