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
// next is read and shown to the guard, and the last is shown to the guard and published. A reasoner
// needs the device itself. So a device then takes a group of jobs, asks about them all, and lets the reasoner's weights go.
//
// A device that is lost takes no more jobs, and its jobs stay pending. Run returns that error once the other devices are done.
func (e *Engine) Run(ctx context.Context, rounds iter.Seq[[]Spec]) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{Engine: e, ctx: ctx, stop: stop, groups: make(chan []*turn)}
	var working sync.WaitGroup
	for _, w := range e.workers {
		working.Go(func() { r.work(w) })
	}
	for specs := range rounds {
		if r.feed(specs); ctx.Err() != nil {
			break
		}
	}
	close(r.groups)
	working.Wait()
	return cmp.Or(context.Cause(ctx), errors.Join(r.lost...))
}

// A run is one call of [Engine.Run].
type run struct {
	*Engine
	ctx    context.Context
	stop   context.CancelCauseFunc
	groups chan []*turn // of jobs that have been admitted, and of those that ended behind one of them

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

	for sharing := range bySource(rest, func(t *turn) Job { return t.Job }) {
		shareSource(sharing...)
	}
	var admitting errgroup.Group
	admitting.SetLimit(len(r.workers)) // each device has one group ready
	for len(rest) > 0 {
		group := rest[:r.groupSize(rest)]
		rest = rest[len(group):]
		admitting.Go(func() error {
			for _, t := range group {
				t.round = &all
				r.admit(t)
			}
			r.handOn(group)
			return nil
		})
	}
	_ = admitting.Wait()
}

// maxGroup bounds the jobs whose inputs wait in memory, and the rewritten prompts that a kill loses.
const maxGroup = 8

// groupSize returns how many of the next jobs go to one device together.
func (r *run) groupSize(next []*turn) (n int) {
	asks := func(t *turn) bool {
		_, refines := refinerOf(t.Settings)
		return (refines || r.guardsOnDevice()) && ModelOf(t.Settings) == ModelOf(next[0].Settings)
	}
	for most := min(maxGroup, len(next)/len(r.workers)); n < most && asks(next[n]); {
		n++
	}
	return max(n, 1)
}

func (e *Engine) guardsOnDevice() bool {
	_, local := judgeOf(e.env.Guard)
	return local
}

// handOn waits for a device to take a group. One that needs none ends at once, unless that would put it ahead of others in its round.
func (r *run) handOn(group []*turn) {
	first := group[0]
	if first.round.begun.Load() || first.spec.request.Alone || slices.ContainsFunc(group, func(t *turn) bool { return !t.over() }) {
		first.round.begun.Store(true)
		select {
		case r.groups <- group:
			return
		case <-r.contextOf(first).Done():
		}
	}
	for _, t := range group {
		t.do(r.contextOf(first).Err)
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

// admit does all that comes before the device.
func (r *run) admit(t *turn) {
	t.do(r.contextOf(t).Err)
	t.do(func() error { return r.claim(t) })
	if t.Status != Unchecked || r.guardsOnDevice() {
		t.free() // until the device is free, another process may take the job
	}
	t.do(func() error { return r.read(t) })
	if !r.guardsOnDevice() {
		t.do(func() error { return r.screen(r.env, t) })
	}
}

// read checks a job's files and reads its input, unless that has been done. A finished job's input may be gone.
func (r *run) read(t *turn) (err error) {
	ctx, finished := r.contextOf(t), t.Status == Unchecked
	if t.read || finished && inputIsGone(t.Settings) {
		return nil
	}
	if !finished {
		if err := t.Check(); err != nil {
			return err
		}
	}
	t.input, err = t.source.read(ctx, t.place)
	if t.read = true; err != nil || finished {
		return err
	}
	return t.checkReplay(ctx, t.input)
}

// screen shows the guard a job's prompts and input, unless it has passed them, and then the output of a job that is finished.
func (r *run) screen(env Environment, t *turn) error {
	ctx := r.contextOf(t)
	if !t.screened {
		if err := t.source.screen(ctx, env, t); err != nil {
			return err
		}
	}
	if t.screened = true; t.Status != Unchecked {
		return nil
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
		err = env.Guard.Check(ctx, guard.Request{Stage: guard.Output, Prompts: t.PromptsToGuard(), Frames: sample.Frames()})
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
	for group := range r.groups {
		if group[0].spec.request.Alone {
			publishing.Wait()
		}
		refined := new(round)
		for _, t := range group {
			r.take(w, t, refined)
		}
		for _, t := range group {
			publish := r.sample(w, t)
			publishing.Wait()
			publishing.Go(func() {
				t.do(publish)
				r.end(t)
			})
			if t.spec.request.Alone || r.guardsOnDevice() || w.lost != nil {
				publishing.Wait()
				w.noteLoss(t.Err)
			}
		}
		if w.lost != nil && r.goesOnWithout(w) {
			return
		}
	}
}

// hold makes a job this device's: it has the lock, and the guard has passed its prompts and its input. There is no other way to sampling.
func (r *run) hold(w *worker, t *turn) {
	t.do(func() error { return cmp.Or(r.ctx.Err(), r.contextOf(t).Err(), w.lost) })
	if t.unlock == nil {
		t.do(func() error {
			_ = os.MkdirAll(filepath.Dir(t.lockPath()), 0o777) // publishing will say what is wrong
			return r.claim(t)
		})
	}
	t.do(func() error { return r.read(t) })
	t.do(func() error { return r.screen(w.env, t) })
	w.noteLoss(t.Err)
}

// take asks all the questions that come before a job is sampled.
func (r *run) take(w *worker, t *turn, refined *round) {
	if r.hold(w, t); t.AwaitsRefinement() {
		t.do(func() error { return w.refine(r.ctx, r.contextOf(t), t, refined) })
		w.noteLoss(t.Err)
	}
	if t.spec.request.Command != nil { // it waits for locks, and so must hold no other meanwhile
		t.free()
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
	r.hold(w, t)
	t.do(func() error {
		finish, err := w.start(r.ctx, r.contextOf(t), t)
		w.noteLoss(cmp.Or(err, t.samplingErr))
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
	t.input, t.source = input.Input{}, nil // the round outlives the job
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
