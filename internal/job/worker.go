package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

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

func newWorker(env Environment) *worker { return &worker{env: env, kept: map[string]*runner{}} }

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

// start samples a job. finish, which any goroutine may call, does the rest. Models outlive the job, and so open under shared.
func (w *worker) start(shared, ctx context.Context, t *turn) (finish func() (Result, error), err error) {
	r, err := w.runner(shared, t)
	if err != nil {
		return nil, err
	}
	request := t.spec.request
	if request.Command != nil && !w.warmed {
		if err := r.checkPrompts(shared, sizedCommand(t)); err != nil {
			return nil, err
		}
	}
	s, err := r.complete(shared, t.Settings)
	if err != nil {
		return nil, err
	}
	t.Settings = s
	for ; !w.warmed && s.Warmup > 0; s.Warmup-- {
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
	if request.Started != nil {
		observer = request.Started(Start{t.Job, t.Differs, r.provenance(t.Settings, t.input)})
	}
	return r.start(ctx, t, observer)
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
	err := w.closeLast()
	for r := range maps.Values(w.kept) {
		err = errors.Join(err, r.close())
	}
	clear(w.kept)
	if err != nil {
		return fmt.Errorf("closing the model: %w", err)
	}
	return nil
}
