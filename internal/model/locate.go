package model

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/demo"
	"cosmos/internal/hub"
	"cosmos/internal/settings"
	"cosmos/internal/usage"
)

// The components' folders in the diffusers layout.
const (
	transformerDir = "transformer"
	textEncoderDir = "text_encoder"
	vaeDir         = "vae"
	tokenizerDir   = "tokenizer"
)

// A location says where each component lies on this machine.
type location struct {
	parts  map[string]string
	folder string // of --model; empty if nothing is taken from it
	close  func() // removes what was unpacked; files that are open stay readable
}

// A downloadError is a failure to get a model from the hub.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// offerDemo adds the other ways on to a failed download. The demo model is never used unasked.
func offerDemo(err error) error {
	if _, ok := errors.AsType[downloadError](err); !ok {
		return err
	}
	return fmt.Errorf("%w\nTo get the model, accept its licence on huggingface.co and run cosmos pull with HF_TOKEN set, or give --model its folder.\n"+
		"To try cosmos without it, add --model demo: a tiny built-in model that draws coloured shapes", err)
}

// Pull downloads the model that s names, and returns its folder, then any part that lies elsewhere.
func Pull(ctx context.Context, s settings.Settings, remote hub.Options) ([]string, error) {
	at, err := locate(ctx, s, remote, transformerDir, textEncoderDir, vaeDir, tokenizerDir)
	defer at.close()
	paths := []string{at.folder}
	if transformer := at.parts[transformerDir]; transformer != filepath.Join(at.folder, transformerDir) {
		paths = append(paths, transformer)
	}
	return paths, err
}

// locate finds components: where their own flags say, or else in --model.
func locate(ctx context.Context, s settings.Settings, remote hub.Options, components ...string) (location, error) {
	at := location{close: func() {}, parts: map[string]string{
		transformerDir: s.Transformer, textEncoderDir: s.TextEncoder, vaeDir: s.VAE, tokenizerDir: s.Tokenizer,
	}}
	preset, err := source(s)
	if err != nil {
		return at, err
	}

	// --revision is of the repository that has the transformer.
	snapshot := func(repo string, want hub.Selection) (string, error) {
		request := hub.Request{Repo: repo, Files: want}
		if preset.Transformer == nil || repo == preset.Transformer.Repo {
			request.Revision = s.Revision
		}
		snapshots, err := hub.New(remote).Get(ctx, request)
		if err != nil {
			return "", downloadError{err}
		}
		return snapshots[0].Dir, nil
	}
	if preset.BuiltIn {
		if s.Model, at.close, err = demo.Unpack(); err != nil {
			return at, err
		}
	}

	var wanted []string
	for _, component := range components {
		switch file := preset.Transformer; {
		case looksLikeID(at.parts[component]):
			return at, s.Errorf(settings.Canonical(component), `%s does not exist; check the path, or for a model on the hub write "$(cosmos pull %[1]s)"`, at.parts[component])
		case at.parts[component] != "":
		case component == transformerDir && file != nil:
			folder, err := snapshot(file.Repo, hub.Files(file.File))
			if err != nil {
				return at, err
			}
			at.parts[component] = filepath.Join(folder, file.File)
		default:
			wanted = append(wanted, component)
		}
	}

	if preset.Repo == "" {
		at.folder, err = taskFolder(s, wanted)
	} else if len(wanted) > 0 {
		at.folder, err = snapshot(preset.Repo, hub.Pipeline(wanted...))
	}
	for _, component := range wanted {
		at.parts[component] = filepath.Join(at.folder, component)
	}
	return at, err
}

// source says where on the hub --model lies. Its Repo is empty for a folder.
func source(s settings.Settings) (settings.Preset, error) {
	if presets := settings.FindPreset(s.Model); presets != nil {
		preset, ok := presets[s.Task.ModelTask()]
		if !ok && s.Task == settings.Txt2Img {
			return preset, s.Errorf("model", "%s is a video model; an image needs a Text2Image one, such as 2b", s.Model)
		} else if !ok {
			return preset, s.Errorf("model", "%s is an image model; gen %s needs a Video2World one, such as 2b", s.Model, s.Task)
		}
		return preset, nil
	}

	switch {
	case isFolder(s.Model):
		return settings.Preset{}, nil
	case exists(s.Model):
		return settings.Preset{}, s.Errorf("model", "%s is a file, not a model's folder; give a single checkpoint with --transformer", s.Model)
	case !looksLikeID(s.Model):
		return settings.Preset{}, s.Errorf("model", "%s is not a folder, a hub id (owner/name) or a name (%s)", s.Model, strings.Join(settings.Presets(), ", "))
	case s.Origin("model").Recorded && !settings.IsReleased(s.Model):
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
func taskFolder(s settings.Settings, components []string) (string, error) {
	folder := s.Model
	if inner := filepath.Join(folder, string(s.Task.ModelTask())); isFolder(inner) {
		folder = inner
	}
	for _, component := range components {
		if !exists(filepath.Join(folder, component)) {
			return "", s.Errorf("model", "%s has no %s folder; give the folder that holds model_index.json, or that part with --%s",
				folder, component, settings.Canonical(component))
		}
	}
	return folder, nil
}

// config returns the config.json of --model, for a checkpoint that has none and is of no released size.
func (at location) config(component string) ([]byte, error) {
	path := filepath.Join(at.folder, component, "config.json")
	if at.folder == "" || !exists(path) {
		return nil, usage.Errorf("%s has no config.json and is of no released size; give --model a folder with %s/config.json for it",
			at.parts[component], component)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config for %s: %w", at.parts[component], err)
	}
	return data, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
