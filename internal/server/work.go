package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"cosmos/internal/job"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A turn is a job on its way through the workers.
type turn struct {
	entry    *entry
	ctx      context.Context
	settings settings.Settings
	input    job.Input
	finishes []func() (job.Result, error) // one for each output
	err      error
}

// work runs jobs until ctx ends. The device is the calling goroutine's.
func (srv *Server) work(ctx context.Context) {
	prepared, sampled := make(chan turn), make(chan turn)
	var finishing, unpublished sync.WaitGroup
	finishing.Go(func() {
		for t := range sampled {
			srv.finish(ctx, t)
			unpublished.Done()
		}
	})
	go srv.feed(ctx, prepared)
	for t := range prepared {
		if t.entry.suspect() {
			unpublished.Wait()
		}
		t.err = srv.sample(ctx, &t)
		unpublished.Add(1)
		sampled <- t
		if t.entry.suspect() {
			unpublished.Wait()
		}
	}
	close(sampled)
	finishing.Wait()
}

// feed reads the next job's input, and shows it to the guard, while the device is busy.
func (srv *Server) feed(ctx context.Context, prepared chan<- turn) {
	defer close(prepared)
	for {
		var t turn
		t.entry, t.ctx = srv.queue.next(ctx)
		if t.entry == nil {
			return
		}
		if t.entry.deaths >= maxDeaths {
			t.err = errDeadly
		} else if t.settings, t.input, t.err = srv.prepare(t.ctx, t.entry.Request, t.entry.dir); t.err == nil {
			t.err = srv.env.Screen(t.ctx, t.settings, t.input)
		}
		if t.err == nil {
			select {
			case prepared <- t:
				continue
			case <-t.ctx.Done():
				t.err = t.ctx.Err()
			}
		}
		srv.finish(ctx, t)
	}
}

// sample does all of a job that needs the device.
func (srv *Server) sample(ctx context.Context, t *turn) error {
	if t.entry.stored {
		t.entry.noteTry()
	}
	srv.queue.advance(t.entry, 0)
	runner := srv.models.runners[job.ModelOf(t.settings)]
	s, err := runner.Complete(ctx, t.settings) // not the job's context: this may open a model that later jobs share
	if err != nil {
		return err
	}
	observer := &progress{srv: srv, entry: t.entry, chunks: s.Chunks()}
	if s.TwoStage() {
		observer.chunks++
	}
	for j := range job.Expand(s) {
		if err := t.ctx.Err(); err != nil {
			return err
		}
		j.Public = true
		t.finishes = append(t.finishes, runner.Start(t.ctx, j, t.input, observer))
	}
	return nil
}

// finish publishes a job's outputs and ends it. One that the server's end has stopped stays in the queue on the disk.
func (srv *Server) finish(ctx context.Context, t turn) {
	last := srv.queue.snapshot(t.entry).record
	var outputs []string
	var took time.Duration
	for _, finish := range t.finishes {
		result, err := finish()
		srv.metrics.addStages(result)
		t.err, took, outputs, last.Resumed = cmp.Or(t.err, err), took+result.Total, append(outputs, result.Output), result.Resumed
		for _, warning := range result.Warnings {
			warning = srv.paths.hide(warning)
			if !slices.Contains(last.Warnings, warning) {
				last.Warnings = append(slices.Clip(last.Warnings), warning)
			}
		}
	}

	outcome := completed
	switch {
	case t.err == nil:
		last.Status, last.Clip = completed, last.Request.clip(t.settings) // an earlier server may have had other defaults
		srv.metrics.seconds.Observe(took.Seconds())
	case ctx.Err() != nil:
		t.entry.forgetTries()
		return
	case t.ctx.Err() != nil:
		last.Status, outcome = failed, "cancelled"
	default:
		last.Status, outcome, last.Error = failed, failed, srv.explain(t.err, last.Request)
	}
	srv.metrics.jobs.WithLabelValues(outcome).Inc()
	note := fmt.Sprintf("%s %s after %.1f s", t.entry.id, outcome, took.Seconds())
	if last.Error != nil {
		note += fmt.Sprintf(": %q", last.Error.Message)
	}
	srv.env.Observer.Note(note)

	last.Ended, last.Request = time.Now(), request{}
	if err := srv.queue.end(t.entry, last, outputs, took); err != nil {
		srv.env.Observer.Note(fmt.Sprintf("the end of %s could not be recorded: %v", t.entry.id, err))
	}
}

// progress is a job's observer. It turns the stages into a percentage.
type progress struct {
	srv             *Server
	entry           *entry
	chunks, decoded int
	from, share     float64 // the running stage's part of a chunk
	units, done     int
}

// denoisingShare is roughly that of a chunk's time. Decoding has the rest.
const denoisingShare = 0.9

func (p *progress) Begin(phase pipeline.Phase) {
	p.from, p.share, p.units, p.done = float64(p.decoded), 0, max(phase.Units, 1), 0
	switch phase.Stage {
	case pipeline.DenoiseStage:
		p.share = denoisingShare
	case pipeline.DecodeStage:
		p.from, p.share = p.from+denoisingShare, 1-denoisingShare
		p.decoded++
	}
}

func (p *progress) Advance() {
	p.done++
	chunks := p.from + p.share*float64(p.done)/float64(p.units)
	p.srv.queue.advance(p.entry, min(int(100*chunks/float64(p.chunks)), 99))
}

func (*progress) End()        {}
func (*progress) Warn(string) {} // the result has the warnings

func (p *progress) Note(message string) {
	if !p.srv.queue.snapshot(p.entry).discarded && p.entry.stored { // otherwise its progress is not kept
		p.srv.env.Observer.Note(p.entry.id + ": " + message)
	}
}
