package batch

import (
	"slices"

	"cosmos/internal/settings"
)

// A row is one item of a list, with its keys as they were written. It may expand into several jobs.
type row struct {
	line     int
	entries  settings.Layer
	sections []section // only NVIDIA's lists have these
	fault    error     // why it cannot run, if its translation found that
	origin   *origin
}

// A section is a key whose value has keys of its own.
type section struct {
	key string
	row
}

// maxDepth bounds the nesting of sections. NVIDIA's lists need 2.
const maxDepth = 8

func (r *row) add(key string, line int, values ...string) {
	r.entries = append(r.entries, settings.Entry{Key: key, Values: values, Origin: settings.Origin{Line: line}})
}

// index returns the place of the entry with a canonical key, or -1.
func (r *row) index(key string) int {
	return slices.IndexFunc(r.entries, func(e settings.Entry) bool { return canonical(e.Key) == key })
}

func (r *row) has(key string) bool { return r.index(key) >= 0 }

func (r *row) section(key string) *row {
	for i := range r.sections {
		if canonical(r.sections[i].key) == key {
			return &r.sections[i].row
		}
	}
	return nil
}

// inherit adds the keys of other that r lacks.
func (r *row) inherit(other row) {
	own := map[string]bool{}
	for _, e := range r.entries {
		own[canonical(e.Key)] = true
	}
	for _, e := range other.entries {
		if !own[canonical(e.Key)] {
			r.entries = append(r.entries, e)
		}
	}
}

// isAside reports whether a key's value is passed over, whatever its shape: a note, or cosmos-framework's "extra".
func isAside(key string) bool { return isNote(key) || key == "extra" }

func nested(key string, line int) error {
	return errorAt(line, "%.40q must have a plain value or a list of those; the file is the list of jobs itself, and nothing in a job is nested", key)
}
