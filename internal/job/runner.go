// Package job connects the pipeline to files: it names a job's outputs, reads its input,
// and publishes its results with their settings.
package job

import (
	"context"
	"errors"
	"image"
	"io"
	"slices"
	"time"

	"cosmos/internal/backend"
	"cosmos/internal/hub"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
)

// An Environment is where jobs run.
type Environment struct {
	Device    backend.Device
	Precision tensor.DType
	Hub       hub.Options
	Observer  Observer
	Version   string
}

// Provenance returns the facts about a run of s here.
func (e Environment) Provenance(s settings.Settings) settings.Provenance {
	return settings.Provenance{Version: e.Version, Device: e.Device.Name(), Guard: "none", Output: s.Output}
}

// An Observer is told of progress, and of what else the user should know.
type Observer interface {
	pipeline.Observer
	Note(message string)
}

// A Runner runs jobs that share a model.
type Runner struct {
	env     Environment
	monitor *pipeline.Monitor
	main    *pipeline.Pipeline
	first   *pipeline.Pipeline // for text2world's first frame
	owned   []io.Closer
}

// A Result says what a job made, and how long it took.
type Result struct {
	Output, Latents, ContactSheet string

	Stages map[pipeline.Stage]time.Duration
	Total  time.Duration
}

func newRunner(env Environment) *Runner {
	return &Runner{env: env, monitor: &pipeline.Monitor{Observer: env.Observer}}
}

// Open opens the model of s, and returns s as that model completes it. The caller must close the runner.
func Open(ctx context.Context, s settings.Settings, env Environment) (*Runner, settings.Settings, error) {
	r := newRunner(env)
	s.Precision = env.Precision.String()
	m, err := model.Open(ctx, s, env.Hub)
	if err != nil {
		return nil, s, err
	}
	r.main = r.adopt(m)
	s, err = s.WithModel(m.Scheduler)
	if err == nil && s.Task == settings.Text2World {
		if m, err = model.Open(ctx, s.FirstFrame(), env.Hub); err == nil {
			r.first = r.adopt(m)
		}
	}
	if err != nil {
		r.Close()
		return nil, s, err
	}
	return r, s, nil
}

// adopt takes over an open model.
func (r *Runner) adopt(m *model.Model) *pipeline.Pipeline {
	for _, note := range m.Notes {
		r.env.Observer.Note(note)
	}
	for _, warning := range m.Warnings {
		r.env.Observer.Warn(warning)
	}
	p := pipeline.New(m, r.env.Device, r.env.Precision, r.monitor)
	r.owned = append(r.owned, m, p)
	return p
}

// Close frees the models.
func (r *Runner) Close() error {
	var err error
	for _, c := range slices.Backward(r.owned) {
		err = errors.Join(err, c.Close())
	}
	return err
}

// Run makes and publishes a job's outputs. input is from [ReadInput].
func (r *Runner) Run(ctx context.Context, j Job, input []*image.NRGBA) (Result, error) {
	return r.publish(ctx, j, func(sink pipeline.Sink) error { return r.generate(ctx, j.Settings, input, sink) })
}

// Warm runs a job and keeps nothing of it.
func (r *Runner) Warm(ctx context.Context, j Job, input []*image.NRGBA) error {
	defer r.main.ForgetTexts()
	if r.first != nil {
		defer r.first.ForgetTexts()
	}
	return r.generate(ctx, j.Settings, input, new(lastFrame))
}

func (r *Runner) generate(ctx context.Context, s settings.Settings, input []*image.NRGBA, sink pipeline.Sink) error {
	if s.Task == settings.Text2World {
		var picture lastFrame
		err := r.first.Generate(ctx, s.FirstFrame(), nil, &picture)
		if err = errors.Join(err, r.first.Close()); err != nil { // the video model needs the room
			return err
		}
		input = []*image.NRGBA{fit(picture.NRGBA, s)}
	}
	return r.main.Generate(ctx, s, input, sink)
}

// lastFrame is a sink that keeps nothing else.
type lastFrame struct{ *image.NRGBA }

func (*lastFrame) Latents(tensor.Tensor) error { return nil }

func (l *lastFrame) Frame(frame *image.NRGBA) error {
	l.NRGBA = frame
	return nil
}
