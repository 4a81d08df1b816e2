package job

import (
	"cmp"
	"context"
	"errors"
	"image"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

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
//
// A device that is lost takes no more jobs, and its job stays pending. Run returns that error once the other devices are done.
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
	return cmp.Or(context.Cause(ctx), errors.Join(r.lost...))
}

// A run is one call of [Engine.Run].
type run struct {
	*Engine
	ctx   context.Context
	stop  context.CancelCauseFunc
	turns chan *turn // those that the guard has let in, and those that ended behind one of them

	mu   sync.Mutex // held while a job is reported
	lost []error    // one for each device that is lost
}

// A round has the jobs whose prompts are encoded together.
type round struct {
	jobs  []settings.Settings
	begun atomic.Bool // one of them has gone to a device
}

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

	var admitting errgroup.Group
	admitting.SetLimit(len(r.workers)) // each device has one job ready
	for group := range bySource(rest, func(t *turn) Job { return t.Job }) {
		source := newSource(group)
		for i, t := range group {
			t.round = &all
			admitting.Go(func() error {
				r.admit(t, source, i)
				r.handOn(t)
				return nil
			})
		}
	}
	_ = admitting.Wait()
}

// handOn waits for a device to take a job. One that needs none ends at once, unless that would put it ahead of others in its round.
func (r *run) handOn(t *turn) {
	if t.over() && !t.round.begun.Load() && !t.spec.request.Alone {
		r.end(t)
		return
	}
	t.round.begun.Store(true)
	select {
	case r.turns <- t:
	case <-r.contextOf(t).Done():
		t.do(r.contextOf(t).Err)
		r.end(t)
	}
}

// prompts returns those that the guard sees before the job is sampled.
func (t *turn) prompts() []string {
	if command := t.spec.request.Command; command != nil && t.Status != Unchecked {
		return command.PromptsToGuard()
	}
	return t.PromptsToGuard()
}

// admit reads a job's input and shows it to the guard. It is the only way to a device.
func (r *run) admit(t *turn, source *source, i int) {
	ctx := r.contextOf(t)
	t.do(ctx.Err)
	t.do(func() error { return r.claim(t) })
	if t.Status == Unchecked {
		t.do(func() error { return r.recheck(ctx, t, source, i) })
		return
	}
	t.free() // until the device is free, another process may take the job
	t.do(t.Check)
	t.do(func() (err error) {
		if t.input, err = source.read(ctx, i); err != nil {
			return err
		}
		if err := t.checkReplay(ctx, t.input); err != nil {
			return err
		}
		return source.screen(ctx, r.env, t)
	})
}

// recheck shows the guard a finished job that it has not seen: the input as far as that is still there, and then the output.
func (r *run) recheck(ctx context.Context, t *turn, source *source, i int) (err error) {
	if !inputIsGone(t.Settings) {
		if t.input, err = source.read(ctx, i); err != nil {
			return err
		}
	}
	if err := source.screen(ctx, r.env, t); err != nil {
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
		if alone || w.lost != nil {
			publishing.Wait()
		}
		if w.lost != nil && r.goesOnWithout(w) {
			return
		}
	}
}

// goesOnWithout notes that a device is lost. It stops the run if that was the last.
func (r *run) goesOnWithout(w *worker) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost = append(r.lost, w.lost); len(r.lost) >= len(r.workers) {
		r.stop(w.lost)
		return false
	}
	r.env.Observer.Warn("the other devices go on without one: " + w.lost.Error())
	return true
}

// sample does all of a job that needs the device, and returns the rest.
func (r *run) sample(w *worker, t *turn) (publish func() error) {
	t.do(r.ctx.Err)
	t.do(r.contextOf(t).Err)
	t.do(func() error {
		_ = os.MkdirAll(filepath.Dir(t.lockPath()), 0o777) // publishing will say what is wrong
		return r.claim(t)
	})
	if t.Status == Unchecked { // another process has just made it, under another guard
		t.do(func() error { return r.recheck(r.contextOf(t), t, newSource([]*turn{t}), 0) })
	}
	t.do(func() error {
		finish, err := w.start(r.ctx, r.contextOf(t), t)
		if failure := cmp.Or(err, t.samplingErr); errors.Is(failure, backend.ErrLost) {
			w.lost = failure
		}
		publish = func() (err error) {
			if t.Result, err = finish(); err == nil {
				t.tokenized = true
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
	case t.Status == Failed && (r.ctx.Err() != nil || r.contextOf(t).Err() != nil || errors.Is(t.Err, backend.ErrLost)):
		t.Status = Pending // it is not at fault
	}
	t.input = input.Input{} // the round outlives the job
	r.mu.Lock()
	defer r.mu.Unlock()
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
