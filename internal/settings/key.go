package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Key is one setting: a flag, and a key of a config file.
type Key struct {
	Name  string
	Value Value
	Tasks []Task // nil for all
	Help  string
	Group string

	traits Trait
	needs  []*need // none if every job of its tasks can use it
}

// A Trait is what is special about a key. Code that treats some keys differently asks for a trait, and keeps no list of names.
type Trait uint

// The traits. A key that is neither Folded nor Local shapes the result, and every output records it.
const (
	Folded      Trait = 1 << iota // resolving turns it into other settings
	Local                         // it says how to run here, or where to write, so a record may not set it
	RecordsZero                   // its zero value overrides a default, and so is recorded too
	Secret                        // its value is never shown or stored

	Input      // a file whose content a record has a digest of
	Video      // an input that may be a folder of frames
	PromptFile // a file whose text a record holds in its place
	Weights    // it says where weights are, and a record's digest says what they are
	Model      // weights whose files are known only once they are open
	Writer     // a model whose text a record holds, so that a replay does without it
	Output     // a file that one job writes
	Result     // an output without which the job is not finished

	PerProcess // it holds for all the jobs of a batch or a server
	PerJob     // it is one job's own, and cannot be a server's default
	Variant    // it gives a row of a list more jobs, and changes none that the row has
	Graph      // it decides which graphs are compiled, or where they are kept

	Everywhere   // every command that opens a model takes it
	NamesTask    // a job that has it is of its one task
	Common       // the short help of a command for one job shows it
	CommonToMany // so does that of batch and serve
)

// An attribute is a trait or a need.
type attribute interface{ addTo(*Key) }

func (t Trait) addTo(k *Key) { k.traits |= t }

// Is reports whether the key has any of some traits.
func (k Key) Is(traits Trait) bool { return k.traits&traits != 0 }

// Is reports whether the key of a name has any of some traits.
func Is(name string, traits Trait) bool {
	key, _ := Find(name)
	return key.Is(traits)
}

func (k Key) recorded() bool { return !k.Is(Folded | Local) }

// Applies reports whether the key has a meaning for a task.
func (k Key) Applies(task Task) bool { return k.Tasks == nil || slices.Contains(k.Tasks, task) }

// AppliesTo reports whether the key has a meaning for a family. The families' files say so.
func (k Key) AppliesTo(f *Family) bool { return !slices.Contains(f.refused, k.Name) }

// Text returns the key's value in a few characters, or "" if it is zero, secret, a list or longer.
func (k Key) Text() string {
	if text := fmt.Sprint(k.Value.get()); !k.Value.Repeats && len(text) <= 20 && !k.isZero() && !k.Is(Secret) {
		return text
	}
	return ""
}

func (k Key) isZero() bool { return reflect.ValueOf(k.Value.get()).IsZero() }

// allKeys describes the settings. Its values are bound to nothing that is read.
var allKeys = sync.OnceValue(func() []Key { return new(Settings).Keys() })

// Find returns the description of a setting.
func Find(name string) (Key, bool) {
	keys := allKeys()
	for i := range keys {
		if keys[i].Name == name {
			return keys[i], true
		}
	}
	return Key{}, false
}

// synonyms are the names in NVIDIA's TensorRT demo.
var synonyms = map[string]string{
	"denoising-steps":     "steps",
	"input-image":         "image",
	"input-video":         "video",
	"num-warmup-runs":     "warmup",
	"scheduler":           "sampler",
	"framework-model-dir": "cache-dir",
}

// Canonical returns a key's own name, given any of its spellings.
func Canonical(name string) string {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	if own, ok := synonyms[name]; ok {
		return own
	}
	return name
}
