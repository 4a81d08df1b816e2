package family

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/ml/nn"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/weights"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
	"cosmos/internal/vae"
)

// Files are the open checkpoints of a model, with any LoRAs merged.
// In the outline of a released model, they have configs but no weights, and there is no tokenizer.
type Files struct {
	Folder     string // in the diffusers layout; empty if there is none
	Networks   map[*checkpoint.Format]*checkpoint.Part
	Tokenizers map[string]string // their paths, by their folders' names
	VAE        Part[vae.Config]
	World      string // all that the model can draw, if that fits in a line

	// Configs and Warnings are filled by [Parse].
	Configs  map[*checkpoint.Format]Config
	Warnings []string
}

// A Config describes a network.
type Config interface{ Layout() nn.Layout }

// A Part is one network's config and weights.
type Part[C Config] struct {
	Config  C
	Weights weights.Source
	Path    string
}

// Parse reads a network's config, and checks that its checkpoint has the tensors that this calls for.
func Parse[C Config](files *Files, format *checkpoint.Format, parse func([]byte) (C, error)) (Part[C], error) {
	file := files.Networks[format]
	config, err := parse(file.Config)
	if err != nil {
		return Part[C]{}, usage.Errorf("%s: config.json: %w", file.Path, err)
	}
	part, layout := Part[C]{config, file.Weights, file.Path}, config.Layout()
	if files.Configs == nil {
		files.Configs = map[*checkpoint.Format]Config{}
	}
	files.Configs[format] = config
	if file.Weights == nil {
		return part, nil
	}

	if faults := layout.Faults(file.Weights); len(faults) > 0 {
		return part, usage.Errorf("%s does not match its config; download it again, or check that the two belong together:\n  %s",
			file.Path, strings.Join(faults, "\n  "))
	}
	if unused := append(layout.Unused(file.Weights), file.Unused...); len(unused) > 0 {
		files.Warnings = append(files.Warnings, fmt.Sprintf("%s has %d tensors that its config does not use, such as %s", file.Path, len(unused), unused[0]))
	}
	return part, nil
}

// SchedulerFile is the path of the scheduler's config in a model's folder.
const SchedulerFile = "scheduler/scheduler_config.json"

// IndexFiles name a folder's pipeline. It has one or both.
var IndexFiles = []string{"model_index.json", "modular_model_index.json"}

// ReadJSON decodes a file of the model's folder into v, and leaves v alone if there is no such file.
func (f *Files) ReadJSON(name string, v any) error {
	if f.Folder == "" {
		return nil
	}
	path := filepath.Join(f.Folder, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), v)
	}
	if err != nil {
		return usage.Errorf("%s cannot be read: %w; download it again", path, err)
	}
	return nil
}

// Entry returns a setting that a file of the model's folder gives, for [settings.Settings.WithModel].
func (f *Files) Entry(file, key string, values ...any) settings.Entry {
	e := settings.Entry{Key: key, Origin: settings.Origin{File: filepath.Join(f.Folder, file)}}
	for _, value := range values {
		e.Values = append(e.Values, fmt.Sprint(value))
	}
	return e
}

// Mismatch returns the error for two parts of a model that do not fit together.
func Mismatch(format string, args ...any) error {
	return usage.Errorf("%s; take both from one model", fmt.Sprintf(format, args...))
}

// OpenTokenizer opens that of a folder, and checks that the network at path has an embedding for each of its tokens.
// In an outline it returns nil.
func OpenTokenizer[T interface{ Size() int }](files *Files, folder string, open func(string) (T, error), path string, vocabulary int) (t T, err error) {
	if files.Tokenizers[folder] == "" {
		return t, nil
	}
	if t, err = open(files.Tokenizers[folder]); err == nil && t.Size() > vocabulary {
		err = Mismatch("the tokenizer has %d tokens, but the text encoder %s knows %d", t.Size(), path, vocabulary)
	}
	return t, err
}
