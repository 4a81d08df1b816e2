package job

import (
	"context"
	"errors"
	"fmt"
	"image"
	"strings"

	"cosmos/internal/guard"
	"cosmos/internal/job/input"
	"cosmos/internal/job/resume"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/mapped"
	"cosmos/internal/sys/panics"
)

// An attempt is a job with the progress that it has made.
type attempt struct {
	Job
	input    input.Input
	defaults int // see [settings.Provenance]
	progress resume.Progress
	state    *resume.State              // nil if nothing is kept
	preview  func([]*image.NRGBA) error // may be nil
}

// backlogBytes bounds the frames that wait for the writer while the device goes on: one clip at 720p.
const backlogBytes = 384 << 20

// start samples a completed job. It returns once the device is free for the next, and finish does the rest.
func (r *runner) start(ctx context.Context, t *turn, observer Observer) (finish func() (Result, error), err error) {
	j := t.Job
	j.Reads = append(r.models(j.Settings).files(), j.Reads...)
	if err := j.checkReplacing(); err != nil {
		return nil, err
	}
	a := r.resume(ctx, j, t.input)
	if err := r.refine(ctx, t, a); err != nil {
		a.state.Close()
		return nil, err
	}
	resumed := a.progress.Position()
	if resumed != nil {
		observer.Note(fmt.Sprintf("resuming %s %v", j.Output, resumed))
	}
	log := &warningLog{Observer: observer}
	for _, warning := range r.models(a.Settings).warnings(a.Settings) {
		log.Warn(warning)
	}
	r.monitor.Observer = log
	defer func() { r.monitor.Observer = r.env.Observer }()

	f := &files{
		ctx: ctx, job: a.Job, progress: &a.progress.Clip, stats: a.input.Stats(), provenance: r.provenance(a.Settings, a.input),
		rescues: t.spec.request.Command != nil,
	}
	f.provenance.Defaults = a.defaults
	a.preview = f.previewer(r.env)
	backlog := min(backlogBytes/(4*a.Width*a.Height), a.Window()+1)
	if t.spec.request.Alone {
		backlog = 0
	}
	publish := r.produce(f, backlog, func(sink pipeline.Sink) error {
		t.samplingErr = r.generate(ctx, a, sink)
		return t.samplingErr
	})
	return func() (Result, error) {
		result, err := publish()
		a.conclude(err, ctx.Err() != nil, log)
		result.Resumed, result.Warnings = resumed, log.warnings
		return result, err
	}, nil
}

// resume finds a job's saved progress. A job that was begun before its defaults changed goes on under the old ones.
func (r *runner) resume(ctx context.Context, j Job, in input.Input) *attempt {
	now := r.newAttempt(j, in, settings.DefaultsVersion)
	if now.progress.Position() != nil || !now.state.MayExist() {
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
func (r *runner) begunUnder(ctx context.Context, now *attempt, version int) *attempt {
	old, in := now.Job, now.input
	old.Settings = now.WithDefaults(version)
	if len(now.LoRAs) > 0 && ModelOf(old.Settings) != ModelOf(now.Settings) {
		return nil
	}
	if now.state.IsBesideOutput() && len(now.Differences(old.Settings)) > 0 { // state in the cache is not worth decoding every input twice
		var err error
		if in, err = input.ReadOne(ctx, old.Settings); err != nil {
			return nil
		}
	}
	then := r.newAttempt(old, in, version)
	if then.progress.Position() == nil {
		return nil
	}
	if _, err := r.complete(ctx, old.Settings); err != nil || r.env.screen(ctx, old.PromptsToGuard(), in) != nil {
		then.state.Close()
		return nil
	}
	return then
}

func (r *runner) newAttempt(j Job, in input.Input, defaults int) *attempt {
	sealed := defaults
	if defaults == 2 { // which wrote 0 for itself
		sealed = 0
	}
	id, settingsKey, inputDigest := r.models(j.Settings).id(), j.Key(), in.Digest()
	key := func(model string) cache.Key {
		return r.env.key("", resume.Format, model, settingsKey, inputDigest, sealed)
	}
	key1 := func() cache.Key {
		var stamp strings.Builder
		for _, m := range r.loaded(j.Settings) {
			stamp.WriteString(m.stamp1)
		}
		record, _ := j.Format1Record(inputDigest) // without one, nothing was saved
		return r.env.key("", resume.Format1, stamp.String(), string(record))
	}
	a := &attempt{Job: j, input: in, defaults: defaults}
	a.state, a.progress = resume.Open(j.Output, r.env.Unfinished, resume.Keys{Current: key(id.hash), Sampled: key(id.sampled), Format1: key1})
	return a
}

// conclude keeps the progress of a job that may yet succeed, and removes that of any other.
func (a *attempt) conclude(failure error, stopped bool, observer Observer) {
	defer a.state.Close()
	p := a.progress
	if !stopped {
		p = p.FinishedChunks()
	}
	switch at := p.Position(); {
	case failure == nil, guard.IsBlocked(failure), at == nil && !stopped:
		a.state.Remove()
	case at != nil:
		a.saveSeed()
		if err := a.state.Store(p, stopped); err != nil {
			observer.Warn(fmt.Sprintf("the progress of %s could not be saved: %v", a.Output, err))
		} else if a.RandomSeed && a.Unnamed {
			observer.Note(fmt.Sprintf("saved %s %v; run the same command with --seed %d to go on", a.Output, at, a.Seed))
		} else {
			observer.Note(fmt.Sprintf("saved %s %v; run the same command to go on", a.Output, at))
		}
	}
}

func (a *attempt) saveSeed() {
	if a.RandomSeed && !a.Unnamed {
		a.state.SaveSeed(a.Seed)
	}
}

// warm samples a job and keeps nothing of it. The jobs after it are being timed, so they do without the prompt cache.
func (r *runner) warm(ctx context.Context, j Job, in input.Input) error {
	forget := func() {
		r.monitor.Times, r.monitor.Skipped = nil, 0
		for _, m := range r.loaded(j.Settings) {
			m.ForgetTexts()
		}
	}
	forget()
	defer forget()
	return r.generate(ctx, &attempt{Job: j, input: in}, new(lastFrame))
}

func (r *runner) generate(ctx context.Context, a *attempt, sink pipeline.Sink) (err error) {
	defer panics.Catch(&err)
	defer mapped.Guard(&err)()
	models := r.loaded(a.Settings)
	for _, m := range models {
		m.Preview = a.preview
	}
	in := a.input.Pipeline(a.Settings)
	if a.TwoStage() {
		var picture lastFrame
		err := models[1].Resume(ctx, model.SpecOf(a.FirstFrame()), a.input.FirstFrame(a.Settings), &a.progress.Picture, savingSink{&picture, a})
		if err = errors.Join(err, models[1].Close()); err != nil { // the video model needs the room
			return err
		}
		in.Frames = []*image.NRGBA{input.Fit(picture.NRGBA, a.Settings)}
	}
	return r.main.Resume(ctx, model.SpecOf(a.Settings), in, &a.progress.Clip, savingSink{sink, a})
}

// A savingSink saves each chunk as it is finished, so that it survives SIGKILL and can leave memory.
type savingSink struct {
	pipeline.Sink
	attempt *attempt
}

func (s savingSink) Latents(latents tensor.Tensor) error {
	if a := s.attempt; a.state != nil && a.state.SaveChunks(a.progress) {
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
