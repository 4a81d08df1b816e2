package list

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/settings"
)

// The keys of a job that are not settings.
const (
	IDKey      = "id"
	TaskKey    = "task"
	WindowsKey = "windows"
)

// OwnKeys lists them.
var OwnKeys = []string{IDKey, TaskKey, WindowsKey}

// synonyms are the keys of NVIDIA's batch files, and the plural that a list invites.
var synonyms = map[string]string{"output-video": "output", "output-image": "output", "seeds": "seed"}

// canonical returns a key's own name, given any of its spellings.
func canonical(key string) string {
	key = settings.Canonical(strings.ReplaceAll(strings.TrimSpace(key), " ", "-"))
	if own, ok := synonyms[key]; ok {
		return own
	}
	return key
}

func isKey(key string) bool {
	_, isSetting := settings.Find(key)
	return isSetting || slices.Contains(OwnKeys, key)
}

// IsNote reports whether a key is the user's own, to be passed over.
func IsNote(key string) bool { return strings.HasPrefix(strings.TrimSpace(key), "#") }

// ForWholeBatch reports whether a setting says how the batch runs, so that no job can have its own.
func ForWholeBatch(key settings.Key) bool { return key.Is(settings.PerProcess) }

// unknownKey explains a key that is none of ours, as it was written.
func unknownKey(written string) string {
	e := settings.Entry{Key: canonical(written)}
	if e.SetsGuard() {
		return fmt.Sprintf("%.40q: a job cannot set the guard; only flags can", e.Key)
	}
	return fmt.Sprintf("%s To keep it as a note of your own, call it %.41q", strings.TrimPrefix(e.Unknown(OwnKeys...).Error(), "--"), "#"+written)
}

// isPicture reports whether an input of NVIDIA's lists is an image, and not a video.
func isPicture(path string) bool {
	return slices.Contains([]string{".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}, strings.ToLower(filepath.Ext(path)))
}

// Clean gives a row's keys their own names, checks them, and drops those that set nothing.
func (r *Row) Clean(file string) error {
	if r.fault != nil {
		return r.fault
	}
	kept := r.Entries[:0]
	for _, e := range r.Entries {
		written := e.Key
		e.Key, e.Origin.File = canonical(written), file
		key, _ := settings.Find(e.Key)
		switch _, twice := kept.Find(e.Key); {
		case IsNote(written):
			continue
		case key.Name == "" && !isKey(e.Key):
			return fmt.Errorf("%s:%d: %s", file, e.Origin.Line, unknownKey(written))
		case ForWholeBatch(key):
			return e.Errorf("holds for the whole batch; give it as --%s", e.Key)
		case len(e.Values) == 0 && e.Key != "lora" && e.Key != "lora-scale":
			return e.Errorf("is an empty list; give it a value, or leave it out")
		case slices.ContainsFunc(e.Values, func(value string) bool { return strings.ContainsRune(value, 0) }):
			return e.Errorf("has a NUL character, which no flag could; remove it")
		case len(e.Values) > 1 && key.Name == "":
			return e.Errorf("takes one value, not a list")
		case len(e.Values) == 1 && strings.TrimSpace(e.Values[0]) == "" && !strings.HasSuffix(e.Key, "negative-prompt"):
			continue
		case e.Key == "video" && !strings.EqualFold(written, e.Key) && isPicture(e.Values[0]):
			e.Key = "image"
		case twice:
			return e.Errorf("is given twice; keep one")
		}
		kept = append(kept, e)
	}
	r.Entries = kept
	return nil
}
