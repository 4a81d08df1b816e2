package job

import (
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"strings"

	"cosmos/internal/guard"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/mapped"
)

// Run makes and publishes a job's outputs. input is from [ReadInput], and has passed [Environment.Screen]. A job that
// is stopped or fails keeps its progress, and goes on from it next time. One that fails also saves its latents.
func (r *Runner) Run(ctx context.Context, j Job, input Input, observer Observer) (Result, error) {
	return r.start(ctx, j, input, observer, true)()
}

// Start is Run for a job among many, and saves no latents unasked. It returns once the device
// is free for the next job, and finish, which any goroutine may call, does the rest.
func (r *Runner) Start(ctx context.Context, j Job, input Input, observer Observer) (finish func() (Result, error)) {
	return r.start(ctx, j, input, observer, false)
}

// backlogBytes bounds the frames that wait for the writer while the device goes on: one clip at 720p.
const backlogBytes = 384 << 20

func (r *Runner) start(ctx context.Context, j Job, input Input, observer Observer, alone bool) func() (Result, error) {
	j.Reads = append(r.modelFiles(j.Settings), j.Reads...)
	if err := j.checkReplacing(); err != nil {
		return failed(err) //nolint:unparam // it has the type of every finish
	}
	a := r.resume(ctx, j, input)
	if err := r.refine(ctx, a); err != nil {
		return failed(err)
	}
	resumed := a.progress.position()
	if resumed != nil {
		observer.Note(fmt.Sprintf("resuming %s %v", j.Output, resumed))
	}
	log := &warningLog{Observer: observer}
	for _, warning := range r.Warnings(a.Settings) {
		log.Warn(warning)
	}
	r.monitor.Observer = log
	defer func() { r.monitor.Observer = r.env.Observer }()

	f := &files{ctx: ctx, job: a.Job, progress: &a.progress.Clip, stats: a.input.Stats(), provenance: r.Provenance(a.Settings, a.input)}
	f.provenance.Defaults = a.defaults
	a.sketch = f.sketcher(r.env)
	backlog := min(backlogBytes/(4*a.Width*a.Height), a.Window()+1)
	if alone {
		backlog, f.rescues = 0, true
	}
	publish := r.produce(f, backlog, func(sink pipeline.Sink) error { return r.generate(ctx, a, sink) })
	return func() (Result, error) {
		result, err := publish()
		a.conclude(err, ctx.Err() != nil, log)
		result.Resumed, result.Warnings = resumed, log.warnings
		return result, err
	}
}

// failed is the end of a job that could not begin.
func failed(err error) func() (Result, error) {
	return func() (Result, error) { return Result{}, err }
}

// An attempt is a job with the progress that it has made.
type attempt struct {
	Job
	input    Input
	defaults int // see [settings.Provenance]
	progress progress
	state    *stateFile                 // nil if nothing is kept
	sketch   func([]*image.NRGBA) error // may be nil
}

// resume finds a job's saved progress. A job that was begun before its defaults changed goes on under the old ones.
func (r *Runner) resume(ctx context.Context, j Job, input Input) *attempt {
	now := r.newAttempt(j, input, settings.DefaultsVersion)
	if now.progress.position() != nil {
		return now
	}
	for version := settings.DefaultsVersion - 1; version > 0; version-- {
		if then := r.begunUnder(ctx, now, version); then != nil {
			return then
		}
	}
	return now
}

// begunUnder returns nil unless the job has saved progress from an earlier version of the defaults.
func (r *Runner) begunUnder(ctx context.Context, now *attempt, version int) *attempt {
	old, input := now.Job, now.input
	old.Settings = now.WithDefaults(version)
	if len(now.LoRAs) > 0 && ModelOf(old.Settings) != ModelOf(now.Settings) {
		return nil
	}
	var err error
	_, missing := os.Stat(now.state.path) // state in the cache is not worth decoding every input twice
	if missing == nil && len(now.Differences(old.Settings)) > 0 {
		input, err = ReadInput(ctx, old.Settings)
	}
	then := r.newAttempt(old, input, version)
	if err != nil || then.progress.position() == nil {
		return nil
	}
	if _, err := r.Complete(ctx, old.Settings); err != nil || r.env.Screen(ctx, old.Settings, input) != nil {
		return nil
	}
	return then
}

func (r *Runner) newAttempt(j Job, input Input, defaults int) *attempt {
	var stamp1 strings.Builder
	for _, m := range r.modelsOf(j.Settings) {
		stamp1.WriteString(m.stamp1)
	}
	sealed := defaults
	if defaults == 2 { // which wrote 0 for itself
		sealed = 0
	}
	id, inputDigest := r.modelID(j.Settings), digest(input)
	key := func(model string) cache.Key { return r.env.key("", stateFormat, model, j.Key(), inputDigest, sealed) }
	state := &stateFile{
		path: statePath(j.Output), cache: r.env.Unfinished,
		key: key(id.hash), sampledKey: key(id.sampled),
		key1: r.env.format1Key(j.Settings, stamp1.String(), inputDigest),
	}
	return &attempt{Job: j, input: input, defaults: defaults, progress: state.load(), state: state}
}

// conclude keeps the progress of a job that may yet succeed, and removes that of any other.
func (a *attempt) conclude(failure error, stopped bool, observer Observer) {
	defer a.state.close()
	p := a.progress
	if !stopped {
		p = p.finishedChunks()
	}
	switch at := p.position(); {
	case failure == nil, guard.IsBlocked(failure), at == nil && !stopped:
		a.state.remove()
		os.Remove(seedPath(a.Output))
	case at != nil:
		a.saveSeed()
		if err := a.state.store(p, stopped); err != nil {
			observer.Warn(fmt.Sprintf("the progress of %s could not be saved: %v", a.Output, err))
		} else if a.RandomSeed && a.Unnamed {
			observer.Note(fmt.Sprintf("saved %s %v; run the same command with --seed %d to go on", a.Output, at, a.Seed))
		} else {
			observer.Note(fmt.Sprintf("saved %s %v; run the same command to go on", a.Output, at))
		}
	}
}

// Warm runs a job and keeps nothing of it. The jobs after it are being timed, so they do without the prompt cache.
func (r *Runner) Warm(ctx context.Context, j Job, input Input) error {
	forget := func() {
		r.monitor.Times, r.monitor.Skipped = nil, 0
		for _, m := range r.modelsOf(j.Settings) {
			m.ForgetTexts()
		}
	}
	forget()
	defer forget()
	return r.generate(ctx, &attempt{Job: j, input: input}, new(lastFrame))
}

func (r *Runner) generate(ctx context.Context, a *attempt, sink pipeline.Sink) (err error) {
	defer mapped.Guard(&err)()
	for _, m := range r.modelsOf(a.Settings) {
		m.Sketch = a.sketch
	}
	input := a.input.Pipeline(a.Settings)
	if a.TwoStage() {
		var picture lastFrame
		imageModel := r.imageModel(a.Settings)
		err := imageModel.Resume(ctx, model.SpecOf(a.FirstFrame()), a.input.FirstFrame(a.Settings), &a.progress.Picture, savingSink{&picture, a})
		if err = errors.Join(err, imageModel.Close()); err != nil { // the video model needs the room
			return err
		}
		input.Frames = []*image.NRGBA{Fit(picture.NRGBA, a.Settings)}
	}
	return r.main.Resume(ctx, model.SpecOf(a.Settings), input, &a.progress.Clip, savingSink{sink, a})
}

// A savingSink saves each chunk as it is finished, so that it survives SIGKILL and can leave memory.
type savingSink struct {
	pipeline.Sink
	attempt *attempt
}

func (s savingSink) Latents(latents tensor.Tensor) error {
	if a := s.attempt; a.state != nil && a.state.lacksChunks(a.progress) {
		_ = a.state.append(a.progress, false) // the job may still succeed, and conclude tries again if it does not
		a.saveSeed()
	}
	return s.Sink.Latents(latents)
}

// lastFrame is a sink that keeps nothing else.
type lastFrame struct{ *image.NRGBA }

func (*lastFrame) Latents(tensor.Tensor) error { return nil }

func (*lastFrame) Actions(tensor.Tensor) error { return nil }

func (l *lastFrame) Frame(frame *image.NRGBA) error {
	l.NRGBA = frame
	return nil
}

// A warningLog is an observer that also keeps the warnings.
type warningLog struct {
	Observer
	warnings []string
}

func (l *warningLog) Warn(message string) {
	l.warnings = append(l.warnings, message)
	l.Observer.Warn(message)
}
