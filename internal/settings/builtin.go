package settings

import (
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

// A Preset is a named model for one task.
type Preset struct {
	Repo        string // on the hub, in the diffusers layout
	Transformer *struct{ Repo, File string }
	Alias       string // its name in NVIDIA's TensorRT demo
	BuiltIn     bool   `yaml:"built-in"` // in the binary, and in no repository
	World       string // all that it can draw, if that fits in a line
	Settings    builtInLayer
}

// sections is a file of settings for all tasks, and for each kind of model.
type sections map[Task]builtInLayer

func (s sections) layer(task Task) Layer {
	return slices.Concat(Layer(s["all"]), Layer(s[task.ModelTask()]))
}

type builtInLayer Layer

func (l *builtInLayer) UnmarshalYAML(node *yaml.Node) error {
	layer, err := parseMapping(node, Origin{BuiltIn: true})
	*l = builtInLayer(layer)
	return err
}

type library struct {
	defaults sections
	sizes    map[string]map[string][2]int
	recipes  map[string]sections
	presets  map[string]map[Task]Preset
}

var builtIn = sync.OnceValue(func() library {
	return library{
		defaults: readAll[sections]("defaults.yaml")["defaults"],
		sizes:    readAll[map[string]map[string][2]int]("sizes.yaml")["sizes"],
		recipes:  readAll[sections]("recipes/*.yaml"),
		presets:  readAll[map[Task]Preset]("models/*.yaml"),
	}
})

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

// Recipes lists the recipes' names.
func Recipes() []string { return slices.Sorted(maps.Keys(builtIn().recipes)) }

// Presets lists the models' names.
func Presets() []string { return slices.Sorted(maps.Keys(builtIn().presets)) }

// FindPreset returns the models that a name or an alias stands for, by task.
func FindPreset(name string) map[Task]Preset { return presetNames()[strings.ToLower(name)] }

var presetNames = sync.OnceValue(func() map[string]map[Task]Preset {
	names := map[string]map[Task]Preset{}
	for own, tasks := range builtIn().presets {
		names[strings.ToLower(own)] = tasks
		for task, preset := range tasks {
			if preset.Alias != "" {
				names[strings.ToLower(preset.Alias)] = map[Task]Preset{task: preset}
			}
		}
	}
	return names
})

// Default returns the value that a key has for every task and recipe, if there is one.
func Default(key string, task Task) string {
	if e, ok := builtIn().defaults.layer(task).Find(key); ok {
		return e.Values[0]
	}
	return ""
}

// IsReleased reports whether a hub id is that of a preset.
func IsReleased(repo string) bool {
	for _, tasks := range builtIn().presets {
		for _, preset := range tasks {
			if strings.EqualFold(repo, preset.Repo) {
				return true
			}
		}
	}
	return false
}
