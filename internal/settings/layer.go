package settings

import (
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/usage"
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
}

// errorf returns a usage error about a key, which it names as the user wrote it.
func (o Origin) errorf(key, format string, args ...any) error {
	switch {
	case o.Line > 0 && !o.BuiltIn:
		key = fmt.Sprintf("%s:%d: %s", o.File, o.Line, key)
	case o.File != "" && !o.BuiltIn:
		key = o.File + ": " + key
	default:
		key = "--" + key
	}
	return usage.Errorf("%s %s", key, fmt.Sprintf(format, args...))
}

// Errorf returns a usage error about a key's value, which says where that came from.
func (s Settings) Errorf(key, format string, args ...any) error {
	return s.origins[key].errorf(key, format, args...)
}

// find returns a key's entry.
func (l Layer) find(key string) (Entry, bool) {
	if i := slices.IndexFunc(l, func(e Entry) bool { return e.Key == key }); i >= 0 {
		return l[i], true
	}
	return Entry{}, false
}

// alternatives are pairs of keys that say the same thing two ways. A layer may
// have one of each, and it then replaces both in the layers below.
var alternatives = [][2]string{{"image", "video"}, {"prompt", "prompt-file"}}

// apply lays layers over s, lowest first.
func (s *Settings) apply(layers ...Layer) error {
	keys := s.Keys()
	for _, layer := range layers {
		if err := s.makeWay(layer); err != nil {
			return err
		}
		for _, e := range layer {
			key, err := lookUp(keys, e)
			switch {
			case err != nil:
				return err
			case !key.Applies(s.Task) && e.Origin.BuiltIn:
				continue
			case !key.Applies(s.Task):
				return e.Origin.errorf(e.Key, "is for gen %s, not %s; remove it", key.Tasks[0], s.Task)
			}
			if err := key.Value.set(e.Values); err != nil {
				return e.Origin.errorf(e.Key, "%v", err)
			}
			s.origins[e.Key] = e.Origin
		}
	}
	return nil
}

// makeWay forgets what a layer overrides without naming it.
func (s *Settings) makeWay(layer Layer) error {
	has := func(key string) bool {
		_, ok := layer.find(key)
		return ok
	}
	for _, pair := range alternatives {
		if has(pair[0]) && has(pair[1]) {
			e, _ := layer.find(pair[0])
			return e.Origin.errorf(pair[0], "and --%s are both given; keep one", pair[1])
		}
	}
	if has("image") || has("video") {
		s.Image, s.Video = "", ""
	}
	if has("prompt") || has("prompt-file") {
		s.Prompts, s.PromptFile = nil, ""
	}
	if has("aspect") || has("resolution") {
		s.Width, s.Height = 0, 0
	}
	return nil
}

func lookUp(keys []Key, e Entry) (Key, error) {
	if i := slices.IndexFunc(keys, func(k Key) bool { return k.Name == e.Key }); i >= 0 {
		return keys[i], nil
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	quoted := fmt.Sprintf("unknown key %.40q;", e.Key)
	return Key{}, e.Origin.errorf(quoted, "did you mean %q?", usage.Nearest(strings.TrimLeft(e.Key, "-"), names))
}
