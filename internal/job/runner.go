// Package job connects the pipeline to files: it names a job's outputs, reads its input,
// and publishes its results with their settings, once the guard has passed them.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/hub"
	"cosmos/internal/mapped"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
)

// A Runner runs jobs that share a model: those with one [ModelOf].
type Runner struct {
	env          Environment
	anyPrecision bool // the user left it to the device
	monitor      *pipeline.Monitor
	main         engine
	painters     map[string]func() (engine, error) // of text2world's first frames, by image model
	owned        []io.Closer
}

// An engine is an open model on the device.
type engine struct {
	*pipeline.Pipeline
	model   *model.Model
	weights string // their digest
	stamp1  string // see format1Stamp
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
		monitor: &pipeline.Monitor{Observer: env.Observer}, painters: map[string]func() (engine, error){},
	}
	if r.main, err = r.load(ctx, s, openModel); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Runner) load(ctx context.Context, s settings.Settings, openModel opener) (engine, error) {
	s.Width, s.Height, s.Frames = settings.SideUnit, settings.SideUnit, 1 // each job's own size is for Complete to check
	s.Precision = r.env.Precision.String()                                // a LoRA must outlast rounding to it
	m, err := openModel(ctx, s, r.env.Hub)
	if err != nil {
		return engine{}, err
	}
	for _, note := range m.Notes {
		r.env.Observer.Note(note)
	}
	for _, warning := range m.Warnings {
		r.env.Observer.Warn(warning)
	}
	if r.env.Guard == nil && r.env.Unguarded != nil && fromNVIDIA(s, m) {
		r.env.Unguarded()
	}
	e := engine{pipeline.New(m, r.env.Device, r.env.Precision, r.monitor), m, digestFiles(weightPaths(m, s)), format1Stamp(m, s)}
	if r.env.Prompts.Path != "" {
		e.Cache = &promptCache{env: r.env, encoder: fmt.Sprintf("%+v\n%s", m.TextEncoder.Config, stampWeights(m.TextEncoder.Path, m.TextEncoder.Weights)+stampLoRAs(m.TextEncoder.Weights, s))}
	}
	r.owned = append(r.owned, m, e.Pipeline)
	return e, nil
}

// fromNVIDIA knows NVIDIA's weights by their repository, and copies or fine-tunings by their shapes.
func fromNVIDIA(s settings.Settings, m *model.Model) bool {
	repo := cmp.Or(settings.FindPreset(s.Model)[s.Task.ModelTask()].Repo, s.Model)
	return m.Transformer.Release != "" || strings.HasPrefix(strings.ToLower(repo), "nvidia/")
}

// Complete checks a job against the model, and returns it as the model completes it.
// The runner's other methods take only what this returned.
func (r *Runner) Complete(ctx context.Context, s settings.Settings) (settings.Settings, error) {
	s.Precision = r.env.Precision.String()
	if err := r.main.model.CheckJob(s); err != nil {
		return s, err
	}
	s, err := s.WithModel(r.main.model.Scheduler)
	if err == nil {
		err = r.main.Fit(ctx, s)
	}
	if err != nil || s.Task != settings.Text2World {
		return s, err
	}
	if r.painters[s.First.Model] == nil {
		r.painters[s.First.Model] = sync.OnceValues(func() (engine, error) { return r.load(ctx, s.FirstFrame(), model.Open) })
	}
	painter, err := r.painters[s.First.Model]()
	if err != nil {
		return s, fmt.Errorf("for the first frame, whose model --image-model chooses: %w", err)
	}
	if err := painter.model.CheckJob(s.FirstFrame()); err != nil {
		return s, err
	}
	return s, painter.Fit(ctx, s.FirstFrame())
}

// painter returns the engine for the first frame of a text2world job.
func (r *Runner) painter(s settings.Settings) engine {
	e, _ := r.painters[s.First.Model]() // Complete has had the error
	return e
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
	err = r.main.Prepare(ctx, jobs...)
	pictures := map[engine][]settings.Settings{}
	for _, s := range jobs {
		if s.Task == settings.Text2World {
			pictures[r.painter(s)] = append(pictures[r.painter(s)], s.FirstFrame())
		}
	}
	for painter, jobs := range pictures {
		err = errors.Join(err, painter.Prepare(ctx, jobs...))
	}
	return err
}

// Run makes and publishes a job's outputs. input is from [ReadInput], and has passed [Environment.Screen].
func (r *Runner) Run(ctx context.Context, j Job, input Input) (Result, error) {
	var p progress
	return r.produce(ctx, j, input, 0, func(sink pipeline.Sink) error { return r.generate(ctx, j.Settings, input, &p, sink) }, &p.Clip)()
}

// backlogBytes bounds the frames that wait for the writer while the device goes on: one clip at 720p.
const backlogBytes = 384 << 20

// Start is Run for a job among many. It returns once the device is free for the next, and finish, which
// any goroutine may call, does the rest. A job that is interrupted or fails saves its progress, and goes on from it next time.
func (r *Runner) Start(ctx context.Context, j Job, input Input) (finish func() (Result, error)) {
	saved := r.savedProgress(j, input)
	p := saved.load()
	resumed := p.position()
	if resumed != nil {
		r.env.Observer.Note(fmt.Sprintf("resuming %s %v", j.Output, resumed))
	}
	backlog := min(backlogBytes/(4*j.Width*j.Height), j.Window()+1)
	publish := r.produce(ctx, j, input, backlog, func(sink pipeline.Sink) error { return r.generate(ctx, j.Settings, input, &p, sink) }, nil)
	return func() (Result, error) {
		result, err := publish()
		result.Resumed = resumed
		interrupted := ctx.Err() != nil
		if !interrupted {
			p = p.finishedChunks()
		}
		if at := p.position(); err == nil || guard.IsBlocked(err) || at == nil && !interrupted {
			saved.remove()
		} else if at != nil {
			r.noteSaved(j, at, saved.store(p, interrupted))
		}
		return result, err
	}
}

func (r *Runner) noteSaved(j Job, at *Position, err error) {
	if err != nil {
		r.env.Observer.Warn(fmt.Sprintf("%s will start again, as its progress could not be saved: %v", j.Output, err))
	} else {
		r.env.Observer.Note(fmt.Sprintf("saved %s %v", j.Output, at))
	}
}

// Warm runs a job and keeps nothing of it. The jobs after it are being timed, so they do without the prompt cache.
func (r *Runner) Warm(ctx context.Context, j Job, input Input) error {
	forget := func() {
		r.monitor.Times, r.monitor.Skipped = nil, 0
		if r.main.ForgetTexts(); j.Task == settings.Text2World {
			r.painter(j.Settings).ForgetTexts()
		}
	}
	forget()
	defer forget()
	return r.generate(ctx, j.Settings, input, new(progress), new(lastFrame))
}

func (r *Runner) generate(ctx context.Context, s settings.Settings, input Input, p *progress, sink pipeline.Sink) (err error) {
	defer mapped.Guard(&err)()
	if s.Task == settings.Text2World {
		var picture lastFrame
		painter := r.painter(s)
		err := painter.Resume(ctx, s.FirstFrame(), nil, &p.Picture, &picture)
		if err = errors.Join(err, painter.Close()); err != nil { // the video model needs the room
			return err
		}
		input = Input{Frames: []*image.NRGBA{fit(picture.NRGBA, s)}}
	}
	return r.main.Resume(ctx, s, input.Frames, &p.Clip, sink)
}

// lastFrame is a sink that keeps nothing else.
type lastFrame struct{ *image.NRGBA }

func (*lastFrame) Latents(tensor.Tensor) error { return nil }

func (l *lastFrame) Frame(frame *image.NRGBA) error {
	l.NRGBA = frame
	return nil
}
