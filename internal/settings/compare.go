package settings

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"
)

// canonical returns the text of each setting that shapes the result. It leaves out those with
// zero values, so that a setting which a later release adds changes nothing until it is used.
func (s Settings) canonical(spell func(path string) string) map[string]string {
	texts := map[string]string{taskKey: string(s.Task)}
	for _, f := range s.fields(spell) {
		if f.zero || f.key == "attention" && s.Attention == Dense {
			continue
		}
		for _, value := range f.values {
			text, isText := value.(string)
			if !isText || !utf8.ValidString(text) { // choosing a node's style is slow for a long prompt
				text = scalar(value).Value
			}
			texts[f.key] += strconv.Quote(text)
		}
	}
	return texts
}

// Key returns a digest of the settings that shape the result. It is the same in every release.
// It has paths as they were typed, so the caller adds digests of the files that they name.
func (s Settings) Key() string {
	h, texts := sha256.New(), s.canonical(AbbreviateHome)
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		fmt.Fprintf(h, "%s=%s\n", key, texts[key])
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// Differences returns, in alphabetical order, the keys that shape the result and differ between two jobs.
func (s Settings) Differences(other Settings) (keys []string) {
	a, b := s.canonical(absolute), other.canonical(absolute)
	all := maps.Clone(a)
	maps.Copy(all, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return a[key] == b[key] })
}

// Settings returns exactly what a record says. No default applies: a setting that it lacks is zero.
func (f File) Settings() (Settings, error) {
	s := Settings{Task: f.Task}
	err := s.apply(f.Layer)
	return s, err
}
