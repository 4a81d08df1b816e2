package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cosmos/internal/job"
	"cosmos/internal/ml/backend"
	"cosmos/internal/pipeline"
)

// work runs the queue's jobs until ctx ends, or the device is lost.
func (srv *Server) work(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	return srv.engine.Run(ctx, func(yield func([]job.Spec) bool) {
		for {
			e, jobCtx := srv.queue.next(ctx)
			if e == nil {
				return
			}
			t := &turn{srv: srv, entry: e, serving: ctx, stopServing: stop, ctx: jobCtx}
			request := job.Request{Context: jobCtx, Alone: e.suspect(), Started: t.started, Ended: t.ended}
			if e.deaths >= maxDeaths {
				t.err = errDeadly
			} else {
				t.specs, t.err = srv.plan(jobCtx, srv.queue.snapshot(e), request)
			}
			if t.err != nil {
				t.finish()
			} else if !yield(t.specs) {
				return
			}
		}
	})
}

// A turn is a request that the engine has. It is the observer of its outputs, and turns their stages into a percentage.
type turn struct {
	srv          *Server
	entry        *entry
	serving, ctx context.Context
	stopServing  context.CancelCauseFunc

	specs    []job.Spec
	outcomes []job.Outcome
	err      error

	chunks, decoded int     // of all its outputs
	from, share     float64 // the running stage's part of a chunk
	units, done     int
}

func (t *turn) started(start job.Start) job.Observer {
	if t.entry.stored {
		t.entry.noteTry()
	}
	t.srv.queue.advance(t.entry, 0)
	if t.chunks = start.Chunks(); start.TwoStage() {
		t.chunks++
	}
	t.chunks *= len(t.specs)
	return t
}

func (t *turn) ended(o job.Outcome) error {
	if errors.Is(o.Err, backend.ErrLost) { // the next start has the job
		t.stopServing(o.Err)
	}
	t.srv.metrics.addStages(o.Result)
	if t.outcomes, t.err = append(t.outcomes, o), cmp.Or(t.err, o.Err); len(t.outcomes) == len(t.specs) {
		t.finish()
	}
	return nil
}

// finish records a job's end. One that the server's end has stopped stays in the queue on the disk.
func (t *turn) finish() {
	srv := t.srv
	last := srv.queue.snapshot(t.entry).record
	var outputs []string
	var took time.Duration
	for _, o := range t.outcomes {
		took, outputs, last.Resumed = took+o.Result.Total, append(outputs, o.Result.Output), o.Result.Resumed
		for _, warning := range o.Result.Warnings {
			if warning = srv.paths.hide(warning); !slices.Contains(last.Warnings, warning) {
				last.Warnings = append(slices.Clip(last.Warnings), warning)
			}
		}
	}

	outcome := completed
	switch {
	case t.err == nil:
		if last.Status = completed; last.Terms == nil { // it ran under this start's flags
			last.Clip = last.Request.clip(t.specs[0].Job().Settings)
		}
		srv.metrics.seconds.Observe(took.Seconds())
	case errors.Is(t.err, backend.ErrLost): // its try counts, since the job may be the cause
		return
	case t.serving.Err() != nil:
		t.entry.forgetTries()
		return
	case t.ctx.Err() != nil:
		last.Status, outcome = failed, "cancelled"
	default:
		last.Status, outcome, last.Error = failed, failed, srv.explain(t.err, last.Request)
	}
	last.Ended, last.Request, last.Terms = time.Now(), request{}, nil
	bytes, err := srv.queue.save(t.entry, last)

	srv.metrics.jobs.WithLabelValues(outcome).Inc()
	note := fmt.Sprintf("%s %s after %.1f s", t.entry.id, outcome, took.Seconds())
	if last.Error != nil {
		note += fmt.Sprintf(": %q", last.Error.Message)
	}
	srv.env.Observer.Note(note)
	if err != nil {
		srv.env.Observer.Note(fmt.Sprintf("the end of %s could not be recorded: %v", t.entry.id, err))
	}
	srv.queue.end(t.entry, last, outputs, bytes, took)
}

// denoisingShare is roughly that of a chunk's time. Decoding has the rest.
const denoisingShare = 0.9

func (t *turn) Begin(phase pipeline.Phase) {
	t.from, t.share, t.units, t.done = float64(t.decoded), 0, max(phase.Units, 1), 0
	switch phase.Stage {
	case pipeline.DenoiseStage:
		t.share = denoisingShare
	case pipeline.DecodeStage:
		t.from, t.share = t.from+denoisingShare, 1-denoisingShare
		t.decoded++
	}
}

func (t *turn) Advance() {
	t.done++
	chunks := t.from + t.share*float64(t.done)/float64(t.units)
	t.srv.queue.advance(t.entry, min(int(100*chunks/float64(t.chunks)), 99))
}

func (*turn) End()        {}
func (*turn) Warn(string) {} // the result has the warnings

func (t *turn) Note(message string) {
	if !t.srv.queue.snapshot(t.entry).discarded && t.entry.stored { // otherwise its progress is not kept
		t.srv.env.Observer.Note(t.entry.id + ": " + message)
	}
}
