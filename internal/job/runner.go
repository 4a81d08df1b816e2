// Package job connects the pipeline to files: it names a job's outputs, reads its input,
// and publishes its results with their settings, once the guard has passed them.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/mapped"
)

// A Runner runs jobs that share a model: those with one [ModelOf].
type Runner struct {
	env          Environment
	anyPrecision bool // the user left it to the device
	monitor      *pipeline.Monitor
	main         *loadedModel
	imageModels  map[string]func() (*loadedModel, error) // for text2world's first frames, by name
	owned        []io.Closer
	rewritten    rewriting
}

// A loadedModel is an open model on the device.
type loadedModel struct {
	*pipeline.Pipeline
	model  *model.Model
	files  []string // that it was read from
	id     modelID
	stamp1 string // see format1Stamp
}

// ModelOf returns a text that jobs share if one runner can run them.
func ModelOf(s settings.Settings) string {
	parts := []string{string(s.Task.ModelTask()), s.Model, s.Revision, s.Transformer, s.TextEncoder, s.VAE, s.Tokenizer}
	return strings.Join(append(parts, s.LoRAs...), "\x00") + fmt.Sprintln("\x00", s.EMA, s.LoRAScales, s.LoRAAlpha, s.StrictLoRA)
}

// Open opens the model of s. The caller must close the runner.
func Open(ctx context.Context, s settings.Settings, env Environment) (*Runner, error) {
	return open(ctx, s, env, model.Open)
}

type opener func(context.Context, settings.Settings, hub.Options) (*model.Model, error)

func open(ctx context.Context, s settings.Settings, env Environment, openModel opener) (_ *Runner, err error) {
	r := &Runner{
		env: env, anyPrecision: s.Precision == settings.Auto,
		monitor: &pipeline.Monitor{Observer: env.Observer}, imageModels: map[string]func() (*loadedModel, error){},
	}
	if r.main, err = r.load(ctx, s, openModel); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Runner) load(ctx context.Context, s settings.Settings, openModel opener) (*loadedModel, error) {
	s.Precision = r.env.Precision.String() // a LoRA must outlast rounding to it
	m, err := openModel(ctx, s, r.env.Hub)
	if err != nil {
		return nil, err
	}
	for _, note := range m.Notes {
		r.env.Observer.Note(note)
	}
	for _, warning := range m.Warnings {
		r.env.Observer.Warn(warning)
	}
	if s.Family.Derivative != "" {
		r.env.Observer.Note(s.Family.Derivative)
	}
	if r.env.Guard == nil && r.env.Unguarded != nil && s.Family.Guardrails && fromNVIDIA(s, m) {
		r.env.Unguarded()
	}
	id, textKey, err := identify(ctx, m, s, r.env.Observer.Note)
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	e := &loadedModel{pipeline.New(m, r.env.Device, r.env.Precision, r.monitor), m, weightFiles(m, s), id, format1Stamp(m, s)}
	if r.env.Prompts.Path != "" {
		e.Cache = &promptCache{env: r.env, encoder: textKey}
	}
	r.owned = append(r.owned, m, e.Pipeline)
	return e, nil
}

// fromNVIDIA knows NVIDIA's weights by their repository, and copies or fine-tunings by their shapes or their family.
func fromNVIDIA(s settings.Settings, m *model.Model) bool {
	repo := cmp.Or(settings.FindPreset(s.Model)[s.Task.ModelTask()].Repo, s.Model)
	return s.Family.Derivative != "" || m.Checkpoint(checkpoint.Transformer).Release != "" || strings.HasPrefix(strings.ToLower(repo), "nvidia/")
}

// Complete checks a job against the model, and returns it as the model completes it.
// The runner's other methods take only what this returned.
func (r *Runner) Complete(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	s.Precision = r.env.Precision.String()
	s, err := r.main.model.Complete(s)
	if err == nil {
		err = r.main.Fit(ctx, model.SpecOf(s))
	}
	if err != nil || !s.TwoStage() {
		return s, err
	}
	if r.imageModels[s.First.Model] == nil {
		r.imageModels[s.First.Model] = sync.OnceValues(func() (*loadedModel, error) { return r.load(ctx, s.FirstFrame(), model.Open) })
	}
	imageModel, err := r.imageModels[s.First.Model]()
	if err != nil {
		return s, fmt.Errorf("for the first frame, whose model --image-model chooses: %w", err)
	}
	if _, err := imageModel.model.Complete(s.FirstFrame()); err != nil {
		return s, err
	}
	return s, imageModel.Fit(ctx, model.SpecOf(s.FirstFrame()))
}

// imageModel returns the model for the first frame of a text2world job.
func (r *Runner) imageModel(s settings.Settings) *loadedModel {
	e, _ := r.imageModels[s.First.Model]() // Complete has had the error
	return e
}

// stagesOf returns the jobs that one is made of: itself, and the first frame of text2world.
func stagesOf(s settings.Settings) []settings.Settings {
	if s.TwoStage() {
		return []settings.Settings{s, s.FirstFrame()}
	}
	return []settings.Settings{s}
}

// modelsOf returns the model for each of [stagesOf].
func (r *Runner) modelsOf(s settings.Settings) []*loadedModel {
	if s.TwoStage() {
		return []*loadedModel{r.main, r.imageModel(s)}
	}
	return []*loadedModel{r.main}
}

// Close frees the models.
func (r *Runner) Close() error {
	var err error
	for _, c := range slices.Backward(r.owned) {
		err = errors.Join(err, c.Close())
	}
	return err
}

// Prepare encodes the prompts of the jobs that come next. The time counts towards the first that runs.
func (r *Runner) Prepare(ctx context.Context, jobs []settings.Settings) (err error) {
	defer mapped.Guard(&err)()
	specs := map[*loadedModel][]family.Spec{}
	for _, s := range slices.DeleteFunc(slices.Clone(jobs), settings.Settings.AwaitsRefinement) {
		for i, m := range r.modelsOf(s) {
			specs[m] = append(specs[m], model.SpecOf(stagesOf(s)[i]))
		}
	}
	for m, jobs := range specs {
		err = errors.Join(err, m.Prepare(ctx, jobs...))
	}
	return err
}

// Warnings returns what the user should know of a job's prompts, such as that one is cut.
func (r *Runner) Warnings(s settings.Settings) (warnings []string) {
	models := r.modelsOf(s)
	for i, stage := range stagesOf(s) {
		for _, warning := range models[i].Warnings(model.SpecOf(stage)) {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}

// CheckPrompts refuses a job if the model cannot read one of its prompts. Otherwise that is found when its turn comes.
func (r *Runner) CheckPrompts(s settings.Settings) error { return r.main.model.CheckPrompts(s) }
