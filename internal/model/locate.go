package model

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// A location says where a model's components lie. A component is known by its folder in the diffusers layout.
type location struct {
	paths  map[string]string // on this machine; those on the hub are added by fetch
	folder string            // of --model; empty if nothing is taken from it
	commit string

	settings settings.Settings
	preset   settings.Preset
	inFile   []string // the components that are in the preset's single file
	inFolder []string // and those in the folder of --model
	close    func()   // removes what was unpacked; files that are open stay readable
}

// locate finds components: where their own flags say, or else in --model. It makes no connection.
func locate(s settings.Settings, networks []*checkpoint.Format, tokenizers []string) (*location, error) {
	preset, err := source(s)
	if err != nil {
		return nil, err
	}
	at := &location{paths: map[string]string{}, settings: s, preset: preset, close: func() {}}
	var native map[string]string
	if preset.Repo == "" && !preset.BuiltIn {
		native = findNative(s)
	}

	place := func(component, key, given string, inFile bool) error {
		switch given = cmp.Or(given, native[component]); {
		case looksLikeID(given):
			return s.Errorf(key, `%s does not exist; check the path, or for a model on the hub write "$(cosmos pull %[1]s)"`, given)
		case given != "":
			at.paths[component] = given
		case inFile:
			at.inFile = append(at.inFile, component)
		default:
			at.inFolder = append(at.inFolder, component)
		}
		return nil
	}
	for _, format := range networks {
		key, given := flagFor(s, format)
		inFile := key == "transformer" && s.Transformer == "" && preset.Transformer != nil
		if err := place(format.Folder, key, given, inFile); err != nil {
			return nil, err
		}
	}
	for i, folder := range tokenizers {
		given := s.Tokenizer
		if i > 0 {
			given = ""
		}
		if err := place(folder, "tokenizer", given, false); err != nil {
			return nil, err
		}
	}
	return at, nil
}

// flagFor returns the setting that replaces a network, and its value. An adapter goes with the transformer's file, if that holds one.
func flagFor(s settings.Settings, format *checkpoint.Format) (key, value string) {
	switch {
	case format.Kind == checkpoint.TextEncoder:
		return "text-encoder", s.TextEncoder
	case format.Kind == checkpoint.VAE:
		return "vae", s.VAE
	case format.Kind == checkpoint.TextAdapter && !format.In(s.Transformer):
		return "transformer", ""
	}
	return "transformer", s.Transformer
}

// source says where on the hub --model lies. Its Repo is empty for a folder.
func source(s settings.Settings) (settings.Preset, error) {
	if presets := settings.FindPreset(s.Model); presets != nil {
		preset, ok := presets[s.Task.ModelTask()]
		if !ok && s.Task == settings.Txt2Img {
			return preset, s.Errorf("model", "%s is a video model; an image needs a Text2Image one, such as %s", s.Model, s.Family.Model(s.Task))
		} else if !ok {
			return preset, s.Errorf("model", "%s is an image model; gen %s needs a Video2World one, such as %s", s.Model, s.Task, s.Family.Model(s.Task))
		}
		return preset, nil
	}

	released, isReleased := settings.FindRepo(s.Model)
	switch {
	case isFolder(s.Model):
		return settings.Preset{}, nil
	case exists(s.Model):
		return settings.Preset{}, s.Errorf("model", "%s is a file, not a model's folder; give a single checkpoint with --transformer", s.Model)
	case !looksLikeID(s.Model):
		return settings.Preset{}, s.Errorf("model", "%s is not a folder, a hub id (owner/name) or a name; %s", s.Model,
			usage.Suggest(s.Model, settings.Presets(), "%s", "cosmos models lists the names"))
	case isReleased:
		return released, nil
	case s.Origin("model").Recorded:
		return settings.Preset{}, s.Errorf("model", "%s is on the hub, and an output's settings may not choose a download; to use it, add --model %[1]s", s.Model)
	}
	return settings.Preset{Repo: s.Model}, nil
}

// looksLikeID tells a hub id from a path, even a mistyped one such as models/tpyo.
func looksLikeID(name string) bool {
	owner, _, _ := strings.Cut(name, "/")
	return hub.IsID(name) && !isFolder(owner)
}

// taskFolder returns the folder of --model, or the one inside it that is named after the task.
func taskFolder(s settings.Settings) string {
	if inner := filepath.Join(s.Model, string(s.Task.ModelTask())); isFolder(inner) {
		return inner
	}
	return s.Model
}

// findNative returns the components in the folder of --model, if that is in its family's own layout and not in diffusers'.
func findNative(s settings.Settings) map[string]string {
	find := familyOf(s.Family).Native
	if find == nil || isFolder(filepath.Join(taskFolder(s), "transformer")) {
		return nil
	}
	return find(family.Search{
		Folder: s.Model, Task: s.Task, Resolution: s.Resolution, AnyResolution: !s.Given("resolution"), FPS: s.FPS, HasTransformer: s.Transformer != "",
	})
}

// useFolder takes the components that have no other place from a folder in the diffusers layout.
func (at *location) useFolder(folder string) error {
	at.folder = folder
	for _, component := range at.inFolder {
		at.paths[component] = filepath.Join(folder, component)
		if exists(at.paths[component]) {
			continue
		}
		remedy := "give the folder that holds model_index.json"
		if key := settings.Canonical(component); slices.Contains([]string{"transformer", "text-encoder", "vae", "tokenizer"}, key) {
			remedy += ", or that part with --" + key
		}
		return at.settings.Errorf("model", "%s has no %s folder; %s", folder, component, remedy)
	}
	return nil
}

// smallFiles lists the configs, indexes and vocabularies of the model's folder and its components.
func (at *location) smallFiles() (files []string) {
	if at.folder != "" {
		for _, name := range append([]string{family.SchedulerFile}, family.IndexFiles...) {
			files = append(files, filepath.Join(at.folder, name))
		}
	}
	for _, folder := range at.paths {
		entries, _ := os.ReadDir(folder) // a single file has none
		for _, entry := range entries {
			if hub.IsSmall(entry.Name()) {
				files = append(files, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return files
}

// config returns the config.json of --model, for a checkpoint that has none and is of no released size.
func (at *location) config(component string) ([]byte, error) {
	path := filepath.Join(at.folder, component, "config.json")
	if at.folder == "" || !exists(path) {
		return nil, usage.Errorf("%s has no config.json and is of no released size; give --model a folder with %s/config.json for it",
			at.paths[component], component)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config for %s: %w", at.paths[component], err)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
