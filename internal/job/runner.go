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

	"cosmos/internal/job/input"
	"cosmos/internal/job/resume"
	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/family"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/mapped"
)

// A runner samples the jobs of one [ModelOf] on one device.
type runner struct {
	env         Environment
	monitor     *pipeline.Monitor
	main        *loadedModel
	imageModels map[string]func() (*loadedModel, error) // for text2world's first frames, by name
	owned       []io.Closer
	rewritten   rewriting
}

// A loadedModel is an open model on the device.
type loadedModel struct {
	*pipeline.Pipeline
	*knownModel
	stamp1 string // see [resume.Format1Stamp]
}

type opener func(context.Context, settings.Settings, hub.Options) (*model.Model, error)

func openRunner(ctx context.Context, s settings.Settings, env Environment, openModel opener) (_ *runner, err error) {
	r := &runner{env: env, monitor: &pipeline.Monitor{Observer: env.Observer}, imageModels: map[string]func() (*loadedModel, error){}}
	if r.main, err = r.load(ctx, s, openModel); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *runner) load(ctx context.Context, s settings.Settings, openModel opener) (*loadedModel, error) {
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
	loaded := &loadedModel{pipeline.New(m, r.env.Device, r.env.Precision, r.monitor), &knownModel{m, weightFiles(m, s), id}, resume.Format1Stamp(m, s)}
	if r.env.Prompts.Path != "" {
		loaded.Cache = &promptCache{env: r.env, encoder: textKey}
	}
	if transformer := m.Checkpoint(checkpoint.Transformer); r.env.Int8.Path != "" && transformer.Files != nil { // weights that are in no file are small
		loaded.CacheInt8(r.env.Int8, textKey, fmt.Sprintln(id.hash, transformer.LoRASettings, s.EMA))
	}
	if m.Model != nil { // and not only its VAE
		r.env.models.add(s, loaded.knownModel)
	}
	r.owned = append(r.owned, m, loaded.Pipeline)
	return loaded, nil
}

// fromNVIDIA knows NVIDIA's weights by their repository, and copies or fine-tunings by their shapes or their family.
func fromNVIDIA(s settings.Settings, m *model.Model) bool {
	repo := cmp.Or(settings.FindPreset(s.Model)[s.Task.ModelTask()].Repo, s.Model)
	return s.Family.Derivative != "" || m.Checkpoint(checkpoint.Transformer).Release != "" || strings.HasPrefix(strings.ToLower(repo), "nvidia/")
}

// complete checks a job against its models and the device's memory, and returns it as the models complete it.
func (r *runner) complete(ctx context.Context, s settings.Settings) (settings.Settings, error) {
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
		return s, ofStage(1, err)
	}
	if _, err := imageModel.model.Complete(s.FirstFrame()); err != nil {
		return s, err
	}
	return s, imageModel.Fit(ctx, model.SpecOf(s.FirstFrame()))
}

// loaded returns the model for each of [stagesOf] a completed job.
func (r *runner) loaded(s settings.Settings) []*loadedModel {
	if !s.TwoStage() {
		return []*loadedModel{r.main}
	}
	imageModel, _ := r.imageModels[s.First.Model]() // complete has had the error
	return []*loadedModel{r.main, imageModel}
}

func (r *runner) models(s settings.Settings) (models stageModels) {
	for _, m := range r.loaded(s) {
		models = append(models, m.knownModel)
	}
	return models
}

// provenance returns the facts about a run of a completed job here.
func (r *runner) provenance(s settings.Settings, in input.Input) settings.Provenance {
	id := r.models(s).id()
	return r.env.provenance(s, settings.Provenance{
		Input: in.Digest(), Frames: in.Indices, Times: in.Times, Weights: id.sampled, ModelHash: id.hash, Commit: r.main.model.Commit,
	})
}

// prepare encodes the prompts of those of some jobs that share the model of s. The time counts towards the first that runs.
// It reports nothing: a job whose prompt is missing tries again, and has the error to itself.
func (r *runner) prepare(ctx context.Context, s settings.Settings, jobs []settings.Settings) {
	defer mapped.Guard(nil)()
	var models []*loadedModel // the main one first, so that the others find its prompts in the cache
	specs, own := map[*loadedModel][]family.Spec{}, ModelOf(s)
	for _, s := range jobs {
		if s.AwaitsRefinement() || ModelOf(s) != own {
			continue
		}
		if s, err := r.complete(ctx, s); err == nil {
			for i, m := range r.loaded(s) {
				if specs[m] == nil {
					models = append(models, m)
				}
				specs[m] = append(specs[m], model.SpecOf(stagesOf(s)[i]))
			}
		}
	}
	for _, m := range models {
		_ = m.Prepare(ctx, specs[m]...)
	}
}

// checkPrompts refuses a request if the model cannot read one of its prompts.
func (r *runner) checkPrompts(ctx context.Context, s settings.Settings) error {
	s, err := r.complete(ctx, s)
	if err != nil {
		return err
	}
	return r.main.model.CheckPrompts(s)
}

func (r *runner) close() (err error) {
	for _, c := range slices.Backward(r.owned) {
		err = errors.Join(err, c.Close())
	}
	return err
}
