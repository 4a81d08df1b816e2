package settings

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	pathpkg "path"
	"slices"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"cosmos/configs"
)

// A Family is a file of configs/families: what holds for all the models of one architecture.
type Family struct {
	Name           string `yaml:"-"` // the file's
	Title, Licence string
	// Guardrails is set if the licence of NVIDIA's weights forbids running them with no guard.
	Guardrails bool
	// Derivative, if set, tells each run that the models are another maker's, built on NVIDIA's weights.
	Derivative string
	Tasks      []Task
	// Keys lists the settings that it takes, among those that not every family does.
	// A family refuses a key that is on another's list and not on its own.
	Keys []string
	// Unguided is the guidance scale that gives the prompt's pass alone:
	// 0 for cond + X·(cond − uncond), and 1 for uncond + X·(cond − uncond).
	Unguided float64
	Sizes    map[string]map[string][2]int // [width, height], by resolution and aspect
	Defaults sections
	Recipes  map[string]sections
	Models   map[string]map[Task]Preset // by name, and by [Task.ModelTask]

	PromptKeys map[Task]string `yaml:"prompt-keys"` // those of a structured prompt, by [Task.ModelTask]

	Steering `yaml:"-"`

	refused []string
}

// A Preset is a named model for one kind of task.
type Preset struct {
	Name   string  `yaml:"-"`
	Family *Family `yaml:"-"`

	Repo, Revision string // on the hub, in the diffusers layout
	// Transformer, if set, is a file that replaces the layout's. It is on the main branch of its Repo.
	Transformer *struct{ Repo, File string }
	Gated       bool              // a download needs a token, and a licence that was accepted
	Tasks       []Task            // if it does fewer than its family
	Alias       string            // its name in NVIDIA's TensorRT demo
	BuiltIn     bool              `yaml:"built-in"` // in the binary, and in no repository
	Word        string            // in the name of a --transformer file, it chooses this preset
	Config      map[string]string // values in a transformer's config.json that give a folder or a hub id this preset's settings
	World       string            // all that it can draw, if that fits in a line
	Lacks       []string          // tasks that it was not trained for, and "video" if it continues pictures only
	Settings    builtInLayer
	Recipes     map[string]builtInLayer // settings that hold under one recipe only
}

// Does reports whether a task of the family's is one that the model was trained for.
func (p Preset) Does(task Task) bool { return p.Tasks == nil || slices.Contains(p.Tasks, task) }

// Value returns what the preset sets a key to, or "".
func (p Preset) Value(key string) string {
	e, _ := Layer(p.Settings).Find(key)
	return strings.Join(e.Values, ",")
}

// sections has settings for all tasks, for each kind of model, and for single tasks.
type sections map[Task]builtInLayer

func (s sections) layers(task Task) []Layer {
	layers := []Layer{Layer(s["all"]), Layer(s[task.ModelTask()])}
	if task != task.ModelTask() {
		layers = append(layers, Layer(s[task]))
	}
	return layers
}

type builtInLayer Layer

func (l *builtInLayer) UnmarshalYAML(node *yaml.Node) error {
	layer, err := parseMapping(node, Origin{BuiltIn: true})
	*l = builtInLayer(layer)
	return err
}

type library struct {
	defaults sections
	families map[string]*Family
	controls []ControlKind              // of all the families
	presets  map[string]map[Task]Preset // by each name and alias, in lower case
}

var builtIn = sync.OnceValue(func() library {
	lib := library{
		defaults: readAll[sections]("defaults.yaml")["defaults"],
		families: readAll[*Family]("families/*.yaml"),
		presets:  map[string]map[Task]Preset{},
	}
	steering := readAll[Steering]("steering/*.yaml")
	for name, family := range lib.families {
		family.Name, family.Steering = name, steering[name]
		lib.controls = append(lib.controls, family.Controls...)
		for _, other := range lib.families {
			family.refused = append(family.refused, other.Keys...)
		}
		family.refused = slices.DeleteFunc(family.refused, func(key string) bool { return slices.Contains(family.Keys, key) })
		for name, tasks := range family.Models {
			lib.addModel(family, name, tasks)
		}
	}
	return lib
})

func (lib library) addModel(family *Family, name string, tasks map[Task]Preset) {
	lib.presets[strings.ToLower(name)] = tasks
	for task, preset := range tasks {
		preset.Name, preset.Family = name, family
		if preset.Transformer != nil {
			preset.Transformer.Repo = cmp.Or(preset.Transformer.Repo, preset.Repo)
		}
		tasks[task] = preset
		if alias := strings.ToLower(preset.Alias); lib.presets[alias] != nil {
			lib.presets[alias][task] = preset
		} else if alias != "" {
			lib.presets[alias] = map[Task]Preset{task: preset}
		}
	}
}

// readAll decodes embedded files, by their names. It panics at a faulty one, as any test would show.
func readAll[T any](pattern string) map[string]T {
	all := map[string]T{}
	names, _ := fs.Glob(configs.Generation, pattern)
	for _, name := range names {
		var value T
		file, err := configs.Generation.Open(name)
		if err == nil {
			decoder := yaml.NewDecoder(file)
			decoder.KnownFields(true)
			err = decoder.Decode(&value)
		}
		if err != nil {
			panic(fmt.Sprintf("configs/%s: %v", name, err))
		}
		all[strings.TrimSuffix(pathpkg.Base(name), ".yaml")] = value
	}
	return all
}

// Model names the family's default model for a task.
func (f *Family) Model(task Task) string {
	s, _ := Request{}.over(base{task: task, family: f})
	return s.Model
}

// FindFamily returns the family that has a name, or nil.
func FindFamily(name string) *Family { return builtIn().families[name] }

// DefaultFamily returns the family of the default model.
func DefaultFamily() *Family {
	model, _ := Layer(builtIn().defaults["all"]).Find("model")
	return FamilyOf(model.Values[0])
}

// FamilyOf returns the family of a named model, or nil.
func FamilyOf(name string) *Family {
	for _, preset := range FindPreset(name) {
		return preset.Family
	}
	return nil
}

// inAnyFamily lists the keys of one of the families' maps.
func inAnyFamily[V any](of func(*Family) map[string]V) (names []string) {
	for _, family := range builtIn().families {
		names = slices.AppendSeq(names, maps.Keys(of(family)))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Recipes lists the recipes' names.
func Recipes() []string { return inAnyFamily(func(f *Family) map[string]sections { return f.Recipes }) }

// Presets lists the models' names.
func Presets() []string {
	return inAnyFamily(func(f *Family) map[string]map[Task]Preset { return f.Models })
}

func resolutions() []string {
	return inAnyFamily(func(f *Family) map[string]map[string][2]int { return f.Sizes })
}

// FindPreset returns the models that a name or an alias stands for, by task.
func FindPreset(name string) map[Task]Preset { return builtIn().presets[strings.ToLower(name)] }

// FindRepo returns a named model that is a whole repository of the hub.
func FindRepo(id string) (Preset, bool) {
	for _, name := range Presets() {
		for _, preset := range FindPreset(name) {
			if preset.Transformer == nil && preset.Repo != "" && strings.EqualFold(id, preset.Repo) {
				return preset, true
			}
		}
	}
	return Preset{}, false
}

// Defaults returns the settings of a task with the default model, or with the first that can do it.
func Defaults(task Task) Settings {
	task = cmp.Or(task, Video2World)
	s, _ := Request{Task: task, Layers: []Layer{{{Key: "model", Values: []string{modelFor(task)}}}}}.Fold() // the tests resolve every preset
	return s
}
