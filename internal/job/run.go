package job

import (
	"context"
	"errors"
	"image"
	"iter"
	"slices"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/job/input"
	"cosmos/internal/ml/backend"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// Run makes the jobs that are not finished, and ends each with its request's Ended. A job's failure stops no other.
// One that is stopped or fails keeps its progress, and goes on from it next time. Only one Run may be under way.
//
// The jobs come in rounds, whose prompts are encoded together. While a device samples one job, the
// next is read and shown to the guard, and the last is shown to the guard and published.
func (e *Engine) Run(ctx context.Context, rounds iter.Seq[[]Spec]) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{Engine: e, ctx: ctx, stop: stop, turns: make(chan *turn)}
	var working sync.WaitGroup
	for _, w := range e.workers {
		working.Go(func() { r.work(w) })
	}
	for specs := range rounds {
		if r.feed(specs); ctx.Err() != nil {
			break
		}
	}
	close(r.turns)
	working.Wait()
	return context.Cause(ctx)
}

// A run is one call of [Engine.Run].
type run struct {
	*Engine
	ctx    context.Context
	stop   context.CancelCauseFunc
	turns  chan *turn // those that the guard has let in, and those that ended behind one of them
	ending sync.Mutex
}

// A round has the jobs whose prompts are encoded together.
type round struct{ jobs []settings.Settings }

func (r *run) contextOf(t *turn) context.Context {
	if ctx := t.spec.request.Context; ctx != nil {
		return ctx
	}
	return r.ctx
}

// feed ends the jobs of a round that need no device, and hands the others on in order.
func (r *run) feed(specs []Spec) {
	turns := make([]*turn, len(specs))
	inParallel(specs, func(i int, spec Spec) { turns[i] = r.review(r.ctx, spec) })
	var rest []*turn
	var all round
	for _, t := range turns {
		if t.over() && !t.spec.request.Alone {
			r.end(t)
			continue
		}
		rest = append(rest, t)
		if t.Status.NeedsSampling() {
			all.jobs = append(all.jobs, t.Settings)
		}
	}

	queued := false
	for group := range bySource(rest, func(t *turn) Job { return t.Job }) {
		source := &source{turns: group}
		for _, t := range group {
			t.round = &all
			r.admit(t, source)
			if t.over() && !queued && !t.spec.request.Alone {
				r.end(t)
				continue
			}
			select {
			case r.turns <- t:
				queued = true
			case <-r.contextOf(t).Done():
				t.do(r.contextOf(t).Err)
				r.end(t)
			}
		}
	}
}

// A source is the input that some jobs share. It is decoded once, when the first of them needs it.
type source struct {
	turns  []*turn
	inputs []input.Input
	err    error

	screened *turn // the last that the guard saw
	verdict  error
}

func (s *source) read(ctx context.Context, t *turn) (input.Input, error) {
	if t.spec.stream != nil {
		return *t.spec.stream, nil
	}
	if s.inputs == nil && s.err == nil {
		jobs := make([]settings.Settings, len(s.turns))
		for i, t := range s.turns {
			jobs[i] = t.Settings
		}
		s.inputs, s.err = input.Read(ctx, jobs...)
	}
	if s.err != nil {
		return input.Input{}, s.err
	}
	return s.inputs[slices.Index(s.turns, t)], nil
}

// screen shows the guard a job's prompts and input, unless it has just given a verdict on the same.
func (s *source) screen(ctx context.Context, env Environment, t *turn, in input.Input) error {
	last := s.screened
	if last == nil || !slices.Equal(last.prompts(), t.prompts()) || !input.SameVariant(last.Settings, t.Settings) {
		s.screened, s.verdict = nil, env.screen(ctx, t.prompts(), in)
		if s.verdict == nil || guard.IsBlocked(s.verdict) {
			s.screened = t
		}
	}
	return s.verdict
}

// prompts returns those that the guard sees before the job is sampled.
func (t *turn) prompts() []string {
	if command := t.spec.request.Command; command != nil && t.Status != Unchecked {
		return command.PromptsToGuard()
	}
	return t.PromptsToGuard()
}

// admit reads a job's input and shows it to the guard. It is the only way to a device.
func (r *run) admit(t *turn, source *source) {
	ctx := r.contextOf(t)
	t.do(ctx.Err)
	r.claim(t)
	if t.Status == Unchecked {
		t.do(func() error { return r.recheck(ctx, t, source) })
		return
	}
	t.free() // until the device is free, another process may take the job
	t.do(t.Check)
	t.do(func() (err error) {
		if t.input, err = source.read(ctx, t); err != nil {
			return err
		}
		if err := t.checkReplay(ctx, t.input); err != nil {
			return err
		}
		return source.screen(ctx, r.env, t, t.input)
	})
}

// claim locks a job, and reviews it again if its files have changed: another process may have made it since the round began.
func (r *run) claim(t *turn) {
	t.do(func() error {
		lock, ok := t.spec.request.Lock, true
		if lock == nil {
			return nil
		}
		if t.unlock, ok = lock(r.contextOf(t)); !ok {
			t.Status, t.Differs, t.Result = Running, nil, Result{}
		} else if stampOutputs(t.Job) != t.outputs {
			spec := t.spec
			spec.job = spec.job.WithEarlierSeed() // each process has drawn its own
			now := r.review(r.contextOf(t), spec)
			t.Outcome, t.spec, t.outputs, t.moved = now.Outcome, now.spec, now.outputs, now.moved
		}
		return nil
	})
}

func (t *turn) free() {
	if t.unlock != nil {
		t.unlock()
		t.unlock = nil
	}
}

// recheck shows the guard a finished job that it has not seen: the input as far as that is still there, and then the output.
func (r *run) recheck(ctx context.Context, t *turn, source *source) (err error) {
	if !inputIsGone(t.Settings) {
		if t.input, err = source.read(ctx, t); err != nil {
			return err
		}
	}
	if err := source.screen(ctx, r.env, t, t.input); err != nil {
		return err
	}
	clip, err := video.Open(ctx, t.Output)
	if err != nil {
		return err
	}
	defer clip.Close()
	var sample guard.Sample
	indices, err := clip.All()
	if err == nil {
		err = clip.Read(ctx, indices, func(_ int, frame *image.NRGBA) error { sample.Add(frame); return nil })
	}
	if err == nil {
		err = r.env.Guard.Check(ctx, guard.Request{Stage: guard.Output, Prompts: t.PromptsToGuard(), Frames: sample.Frames()})
	}
	if err == nil {
		r.pass(t, Finished)
	}
	return err
}

// work samples jobs on one device. Each is published on another goroutine, while the next is sampled.
func (r *run) work(w *worker) {
	var publishing sync.WaitGroup
	defer publishing.Wait()
	for t := range r.turns {
		alone := t.spec.request.Alone
		if alone {
			publishing.Wait()
		}
		publish := r.sample(w, t)
		publishing.Wait()
		publishing.Go(func() {
			t.do(publish)
			r.end(t)
		})
		if alone {
			publishing.Wait()
		}
	}
}

// sample does all of a job that needs the device, and returns the rest.
func (r *run) sample(w *worker, t *turn) (publish func() error) {
	t.do(r.ctx.Err)
	t.do(r.contextOf(t).Err)
	if t.unlock == nil {
		r.claim(t)
	}
	if t.Status == Unchecked { // another process has just made it, under another guard
		t.Status, t.Result = Running, Result{}
	}
	t.do(func() error {
		finish, err := w.start(r.ctx, r.contextOf(t), t)
		publish = func() (err error) {
			if t.Result, err = finish(); err == nil {
				r.pass(t, Done)
			}
			return err
		}
		return err
	})
	return publish
}

// end reports a job. What the guard blocks leaves no earlier file among the results.
func (r *run) end(t *turn) {
	defer t.free()
	request := t.spec.request
	switch {
	case t.Status == Blocked:
		t.Result = Result{}
		if request.Command == nil || t.ranBefore(t.input) {
			t.Err = errors.Join(t.Err, r.env.archive.withdraw(t.Job))
		}
	case errors.Is(t.Err, backend.ErrLost): // no job can run in this process, and none is at fault
		r.stop(t.Err)
		t.Status = Pending
	case t.Status == Failed && (r.ctx.Err() != nil || r.contextOf(t).Err() != nil):
		t.Status = Pending
	}
	r.ending.Lock()
	defer r.ending.Unlock()
	if request.Ended != nil {
		if err := request.Ended(t.Outcome); err != nil {
			r.stop(err)
		}
	}
}

// ranBefore reports whether the output under the job's name has its prompt, its seed and its input.
func (j Job) ranBefore(in input.Input) bool {
	made, stored, err := readStored(j.Output)
	return err == nil && slices.Equal(stored.Prompts, j.Prompts) && stored.Seed == j.Seed && made.Provenance.Input == in.Digest()
}
