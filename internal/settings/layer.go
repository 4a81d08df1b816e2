package settings

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/sys/usage"
)

// A Layer is the settings that come from one place.
type Layer []Entry

// An Entry gives a key its value, or a key that repeats its values.
type Entry struct {
	Key    string
	Values []string
	Origin Origin
}

// An Origin is where a value came from. The zero Origin is the command line.
type Origin struct {
	File     string
	Line     int
	BuiltIn  bool // a default, not the user's word
	Recorded bool // from an output's settings, which anyone may have written
	Shared   bool // the user's default for many jobs, of which some may have no use for it
}

// errorf returns a usage error about a key, which it names as the user wrote it.
func (o Origin) errorf(key, format string, args ...any) error {
	switch {
	case o.Line > 0 && !o.BuiltIn:
		key = fmt.Sprintf("%s:%d: %s", o.File, o.Line, key)
	case o.File != "":
		key = o.File + ": " + key
	default:
		key = "--" + key
	}
	return usage.Errorf("%s %s", key, fmt.Sprintf(format, args...))
}

// Errorf returns a usage error about a key's value, which says where that came from.
func (s Settings) Errorf(key, format string, args ...any) error {
	return s.Origin(key).errorf(key, format, args...)
}

// Find returns a key's entry.
func (l Layer) Find(key string) (Entry, bool) {
	for i := range l {
		if l[i].Key == key {
			return l[i], true
		}
	}
	return Entry{}, false
}

// For returns the entries that have a meaning for a task, as defaults that many jobs share.
func (l Layer) For(task Task) Layer {
	l = slices.DeleteFunc(slices.Clone(l), func(e Entry) bool {
		key, known := Find(e.Key)
		return known && !key.Applies(task)
	})
	for i := range l {
		l[i].Origin.Shared = true
	}
	return l
}

// Task returns the task that a layer's keys ask for, if they name a mode, actions or a control.
func (l Layer) Task() (Task, bool) {
	for _, e := range l {
		if key, _ := Find(e.Key); key.Is(NamesTask) && len(e.Values) > 0 {
			return key.Tasks[0], true
		}
	}
	return "", false
}

// Given reports whether the user set a key, in any layer.
func (s Settings) Given(key string) bool {
	return slices.ContainsFunc(s.layers, func(layer Layer) bool {
		e, ok := layer.Find(key)
		return ok && !e.Origin.BuiltIn
	})
}

// chosen reports whether the user set a key, and no record did.
func (s Settings) chosen(key string) bool { return s.Given(key) && !s.Origin(key).Recorded }

// alternatives are pairs of keys that say the same thing two ways. A layer may
// have one of each, and it then replaces both in the layers below.
var alternatives = [][2]string{{"image", "video"}, {"prompt", "prompt-file"}, {"negative-prompt", "negative-prompt-file"}}

// boundSettings are settings with their keys. Binding those costs far more than
// applying a job's layers, and a batch does that for each of a million jobs.
type boundSettings struct {
	Settings
	keys  map[string]*Key
	paths []*Key // those of them that have one, in their order
}

var boundPool = sync.Pool{New: func() any {
	w := &boundSettings{keys: map[string]*Key{}}
	for _, key := range w.Keys() {
		if w.keys[key.Name] = &key; key.Value.hasPath() {
			w.paths = append(w.paths, &key)
		}
	}
	return w
}}

// withKeys lets read see the values of s by their keys.
func (s *Settings) withKeys(read func(map[string]*Key)) {
	w := boundPool.Get().(*boundSettings)
	defer boundPool.Put(w)
	w.Settings = *s
	read(w.keys)
}

// apply lays layers over s, lowest first.
func (s *Settings) apply(layers ...Layer) error {
	w := boundPool.Get().(*boundSettings)
	defer boundPool.Put(w)
	w.Settings = *s
	err := w.set(layers)
	*s = w.Settings
	s.layers = slices.Concat(s.layers, layers)
	return err
}

func (w *boundSettings) set(layers []Layer) error {
	s := &w.Settings
	for _, layer := range layers {
		if err := s.clearOverridden(layer); err != nil {
			return err
		}
		for _, e := range layer {
			key := w.keys[e.Key]
			switch {
			case key == nil:
				return e.Unknown()
			case !key.Applies(s.Task) && e.Origin.BuiltIn:
				continue
			case !key.Applies(s.Task):
				return e.Origin.errorf(e.Key, "is for gen %s, not %s; remove it", key.Tasks[0], s.Task)
			}
			if e.Values == nil && e.Origin.Recorded {
				key.Value.clear()
			} else if err := key.Value.set(e.Values); err != nil {
				return e.Origin.errorf(e.Key, "%v", err)
			}
		}
	}
	return nil
}

// clearOverridden clears what a layer overrides without naming it.
func (s *Settings) clearOverridden(layer Layer) error {
	has := func(key string) bool {
		_, ok := layer.Find(key)
		return ok
	}
	for _, pair := range alternatives {
		if has(pair[0]) && has(pair[1]) {
			e, _ := layer.Find(pair[0])
			return e.Origin.errorf(pair[0], "and --%s are both given; keep one", pair[1])
		}
	}
	if has("image") || has("video") {
		s.Image, s.Video = "", ""
	}
	if has("prompt") || has("prompt-file") {
		s.Prompts, s.PromptFile, s.Refined = nil, "", ""
	}
	if e, on := layer.Find("refine"); on && onOff(&on).set(e.Values) == nil && !on {
		if model, _ := layer.Find("refine-model"); strings.Join(model.Values, "") != "" {
			return e.Errorf("is false, and --refine-model is given; keep one")
		}
		s.RefineURL, s.RefineModel, s.Refined = "", "", ""
	}
	changes := func(key, from string) bool {
		e, given := layer.Find(key)
		to, _ := ExpandHome(strings.Join(e.Values, ""))
		return given && to != "" && to != from
	}
	if s.Refined != "" && (changes("prompt-prefix", s.PromptPrefix) || changes("refine-model", s.RefineModel)) {
		s.Refined = ""
	}
	if has("negative-prompt") || has("negative-prompt-file") {
		s.NegativePromptFile, s.NegativePrompts = "", nil
	}
	if has("aspect") || has("resolution") {
		s.Width, s.Height, s.CanvasWidth, s.CanvasHeight = 0, 0, 0, 0
	}
	if has("control") {
		s.ControlWeights, s.ControlOffsets = nil, nil
	}
	return nil
}

// Unknown returns the error for an entry whose key is neither a setting nor one of some others.
func (e Entry) Unknown(others ...string) error {
	names := slices.Clone(others)
	for _, key := range allKeys() {
		names = append(names, key.Name)
	}
	quoted := fmt.Sprintf("unknown key %.40q;", e.Key)
	if e.SetsGuard() {
		return e.Origin.errorf(quoted, "only flags can set the guard")
	}
	return e.Origin.errorf(quoted, "%s", usage.Suggest(strings.TrimLeft(e.Key, "-"), names, "%q", "the keys are the names of gen's flags."))
}

// SetsGuard reports whether the entry has the key of one of the guard's flags, which are not settings.
func (e Entry) SetsGuard() bool {
	return e.Key == "guard" || strings.HasPrefix(e.Key, "guard-")
}

// Errorf returns a usage error about the entry, which says where it came from.
func (e Entry) Errorf(format string, args ...any) error {
	return e.Origin.errorf(e.Key, format, args...)
}
