package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/ml/backend"
	"cosmos/internal/model"
	"cosmos/internal/settings"
)

// A worker has the open models of one device. One goroutine at a time may use it.
type worker struct {
	env     Environment
	kept    map[string]*runner // by [ModelOf], those of [Engine.Open]
	current string             // the model of the last job that had none of those
	last    func() (*runner, error)

	prepared *round
	warmed   bool
	lost     error // why the device can take no more jobs
}

func newWorker(env Environment) *worker {
	env.reasoners = reasoners{}
	if source, local := judgeOf(env.Guard); local {
		env.Guard = env.Guard.(guard.Local).With(env.reasoners.get(env, source))
	}
	return &worker{env: env, kept: map[string]*runner{}}
}

// Open opens the model of s, and keeps it until the engine is closed. Without this, a run opens
// each model when a job needs it, and closes it when one needs another. It may not be called during a run.
func (e *Engine) Open(ctx context.Context, s settings.Settings) error {
	for _, w := range e.workers {
		if w.kept[ModelOf(s)] != nil {
			continue
		}
		r, err := openRunner(ctx, s, w.env, model.Open)
		if err != nil {
			return err
		}
		w.kept[ModelOf(s)] = r
	}
	return nil
}

// runner returns the job's open model.
func (w *worker) runner(ctx context.Context, t *turn) (*runner, error) {
	name := ModelOf(t.Settings)
	if r := w.kept[name]; r != nil {
		return r, nil
	}
	if name != w.current {
		if err := w.closeLast(); err != nil {
			return nil, err
		}
		if command := t.spec.request.Command; command != nil { // its faults are worth finding before the weights come
			if err := Download(ctx, w.env, sizedCommand(t)); err != nil {
				return nil, err
			}
		}
		w.current, w.last = name, sync.OnceValues(func() (*runner, error) { return openRunner(ctx, t.Settings, w.env, model.Open) })
	}
	return w.last()
}

// sizedCommand returns the job with all the prompts of its command.
func sizedCommand(t *turn) settings.Settings {
	s, command := t.Settings, t.spec.request.Command
	s.Prompts, s.NegativePrompts = command.Prompts, command.NegativePrompts
	return s
}

// complete opens a job's model, and gives the job the settings that it completes. Models outlive the job, and so open under shared.
func (w *worker) complete(shared context.Context, t *turn) (*runner, error) {
	r, err := w.runner(shared, t)
	if err == nil && t.spec.request.Command != nil && !w.warmed {
		err = r.checkPrompts(shared, sizedCommand(t))
	}
	if err != nil {
		return nil, err
	}
	s, err := r.complete(shared, t.Settings)
	if err == nil {
		t.Settings = s
	}
	return r, err
}

// refine rewrites a job's prompt before its turn, and adds the job to a round.
func (w *worker) refine(shared, ctx context.Context, t *turn, refined *round) error {
	r, err := w.complete(shared, t)
	if err != nil {
		return err
	}
	a := r.resume(ctx, t.Job, t.input)
	defer a.state.Close()
	if err := r.refine(ctx, t, a); err != nil {
		return err
	}
	t.round, refined.jobs = refined, append(refined.jobs, a.Settings)
	return nil
}

// start samples a job, with no reasoner on the device. finish, which any goroutine may call, does the rest.
func (w *worker) start(shared, ctx context.Context, t *turn) (finish func() (Result, error), err error) {
	r, err := w.complete(shared, t)
	if err = cmp.Or(err, w.env.reasoners.each((*Reasoner).release)); err != nil {
		return nil, err
	}
	for i := 0; !w.warmed && i < t.Warmup; i++ {
		w.env.Observer.Note("warming up")
		if err := r.warm(ctx, t.Job, t.input); err != nil {
			return nil, err
		}
	}
	w.warmed = true
	if w.prepared != t.round && t.Warmup == 0 && len(t.round.jobs) > 1 {
		w.prepared = t.round
		r.prepare(shared, t.Settings, t.round.jobs)
	}

	observer := w.env.Observer
	if started := t.spec.request.Started; started != nil {
		observer = started(Start{t.Job, t.Differs, r.provenance(t.Settings, t.input)})
	}
	return r.start(ctx, t, observer)
}

// noteLoss looks whether an error was the end of the device.
func (w *worker) noteLoss(err error) {
	if w.lost == nil && errors.Is(err, backend.ErrLost) {
		w.lost = err
	}
}

func (w *worker) closeLast() error {
	last := w.last
	w.current, w.last, w.prepared = "", nil, nil
	if last != nil {
		if r, err := last(); err == nil {
			return r.close()
		}
	}
	return nil
}

func (w *worker) close() error {
	err := errors.Join(w.closeLast(), w.env.reasoners.each((*Reasoner).Close))
	for r := range maps.Values(w.kept) {
		err = errors.Join(err, r.close())
	}
	clear(w.kept)
	clear(w.env.reasoners)
	if err != nil {
		return fmt.Errorf("closing the model: %w", err)
	}
	return nil
}
