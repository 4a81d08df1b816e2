package job

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/settings"
	"cosmos/internal/sys/mapped"
	"cosmos/internal/sys/panics"
)

// ModelOf returns a text that jobs share if they have one model.
func ModelOf(s settings.Settings) string {
	parts := []string{string(s.Task.ModelTask()), s.Model, s.Revision, s.Transformer, s.TextEncoder, s.VAE, s.Tokenizer}
	return strings.Join(append(parts, s.LoRAs...), "\x00") + fmt.Sprintln("\x00", s.EMA, s.LoRAScales, s.LoRAAlpha, s.StrictLoRA)
}

// stagesOf returns the jobs that one is made of: itself, and the first frame of text2world.
func stagesOf(s settings.Settings) []settings.Settings {
	if s.TwoStage() {
		return []settings.Settings{s, s.FirstFrame()}
	}
	return []settings.Settings{s}
}

// A knownModel is what a review needs of a model. Its weights may have been closed.
type knownModel struct {
	model *model.Model
	files []string // that it was read from
	id    modelID  // zero unless it was asked for
}

// stageModels has the model of each of [stagesOf].
type stageModels []*knownModel

func (models stageModels) id() modelID {
	ids := make([]modelID, len(models))
	for i, m := range models {
		ids[i] = m.id
	}
	return joinIDs(ids)
}

func (models stageModels) files() (files []File) {
	for _, m := range models {
		for _, path := range slices.Concat(m.files, m.model.Others) {
			files = append(files, File{Key: "model", Path: path})
		}
	}
	return files
}

// complete checks a job against its models, and returns it with the defaults that their configs give.
func (models stageModels) complete(s settings.Settings) (settings.Settings, error) {
	s, err := models[0].model.Complete(s)
	if err == nil && s.TwoStage() {
		_, err = models[1].model.Complete(s.FirstFrame())
	}
	return s, err
}

// warnings returns what the user should know of a completed job's prompts, such as that one is cut.
func (models stageModels) warnings(s settings.Settings) (warnings []string) {
	for i, stage := range stagesOf(s) {
		prompts, _ := family.Tokenize(models[i].model.Model, model.SpecOf(stage)) // sampling reports that error
		for _, prompt := range prompts {
			for _, warning := range prompt.Warnings {
				if !slices.Contains(warnings, warning) {
					warnings = append(warnings, warning)
				}
			}
		}
	}
	return warnings
}

// A modelCache has the last few models that were opened. It is bounded, because each has its own tokenizer.
type modelCache struct {
	mu     sync.Mutex
	models map[modelKey]func() (*knownModel, error)
}

type modelKey struct {
	model  string
	hashed bool
}

const cachedModels = 16

func (c *modelCache) get(key modelKey, replace bool, open func() (*knownModel, error)) (*knownModel, error) {
	c.mu.Lock()
	if c.models == nil || len(c.models) > cachedModels {
		c.models = map[modelKey]func() (*knownModel, error){}
	}
	if c.models[key] == nil || replace {
		c.models[key] = sync.OnceValues(open)
	}
	once := c.models[key]
	c.mu.Unlock()
	return once()
}

// add lets reviews go by a model that a device has opened.
func (c *modelCache) add(s settings.Settings, m *knownModel) {
	for _, hashed := range []bool{false, true} {
		_, _ = c.get(modelKey{ModelOf(s), hashed}, true, func() (*knownModel, error) { return m, nil })
	}
}

// knownModels returns a job's models, or none if one has yet to be downloaded. Their ids are set if hashed is.
func (e *Engine) knownModels(ctx context.Context, s settings.Settings, hashed bool) (models stageModels, err error) {
	for i, stage := range stagesOf(s) {
		m, err := e.env.models.get(modelKey{ModelOf(stage), hashed}, false, func() (*knownModel, error) { return e.readModel(ctx, stage, hashed) })
		if model.NeedsDownload(err) {
			return nil, nil
		} else if err != nil {
			return nil, ofStage(i, err)
		}
		models = append(models, m)
	}
	return models, nil
}

func (e *Engine) readModel(ctx context.Context, s settings.Settings, hashed bool) (known *knownModel, err error) {
	defer panics.Catch(&err)
	defer mapped.Guard(&err)()
	offline := e.env.Hub
	offline.Offline = true
	m, err := model.Open(ctx, s, offline)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	known = &knownModel{model: m, files: weightFiles(m, s)}
	if hashed {
		known.id, _, err = identify(ctx, m, s, e.env.Observer.Note)
	}
	return known, err
}

// ofStage says which model an error is about, if it is not the job's own.
func ofStage(stage int, err error) error {
	if stage == 0 || err == nil {
		return err
	}
	return fmt.Errorf("for the first frame, whose model --image-model chooses: %w", err)
}
