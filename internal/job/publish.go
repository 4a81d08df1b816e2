package job

import (
	"cmp"
	"context"
	"image"
	"sync"
	"time"

	"cosmos/internal/atomicfile"
	"cosmos/internal/guard"
	"cosmos/internal/output"
	"cosmos/internal/pipeline"
	"cosmos/internal/tensor"
)

// A Result says what a job made, and how long it took.
type Result struct {
	Output, Latents, ContactSheet string

	Stages  map[pipeline.Stage]time.Duration
	Total   time.Duration
	Skipped int       // steps
	Resumed *Position // nil if the job started afresh
}

// produce calls work with the sink for a job's files, which may fall backlog frames behind.
// publish waits for those and gives them their names; it does not use the device. toRescue may be nil.
func (r *Runner) produce(
	ctx context.Context, j Job, input Input, backlog int, work func(pipeline.Sink) error, toRescue *pipeline.Progress,
) (publish func() (Result, error)) {
	start := time.Now().Add(-r.monitor.Times[pipeline.TextStage]) // Prepare's
	f := &files{ctx: ctx, job: j, guard: r.env.Guard}
	f.record = sync.OnceValues(func() ([]byte, error) { return j.Record(r.env.Provenance(j.Settings, input)) })
	q := newQueue(f, backlog)
	err := work(q)
	times := &pipeline.Monitor{Times: r.monitor.Times, Skipped: r.monitor.Skipped}
	r.monitor.Times, r.monitor.Skipped = nil, 0

	return func() (Result, error) {
		err = cmp.Or(err, times.Time(pipeline.WriteStage, q.drain))
		if err == nil && f.guard != nil {
			err = times.Time(pipeline.GuardStage, f.check)
		}
		if err == nil {
			err = times.Time(pipeline.WriteStage, f.commit)
		}
		f.abort() // before the rescue: a full disk may need the room
		if err != nil && ctx.Err() == nil && f.cleared() && toRescue != nil {
			err = f.rescue(err, toRescue.Chunks)
		}
		f.result.Stages, f.result.Skipped, f.result.Total = times.Times, times.Skipped, time.Since(start)
		return f.result, err
	}
}

// files is the sink that writes a job's outputs. They are begun at the first frame,
// so that a process that is killed while sampling leaves nothing behind.
type files struct {
	ctx    context.Context
	job    Job
	record func() ([]byte, error)

	guard  guard.Guard // may be nil
	sample guard.Sample
	passed bool

	chunks  []tensor.Tensor
	writers []output.Writer // the output's, then the contact sheet's
	failure error           // of the writers
	result  Result
}

// cleared reports whether anything of the job may be published yet.
func (f *files) cleared() bool { return f.guard == nil || f.passed }

func (f *files) sampled() bool { return len(f.chunks) == f.job.Chunks() }

func (f *files) Latents(latents tensor.Tensor) error {
	f.chunks = append(f.chunks, latents)
	return f.saveLatents()
}

// saveLatents publishes them as soon as it may, if they are wanted.
func (f *files) saveLatents() error {
	if f.job.SaveLatents == "" || f.result.Latents != "" || !f.sampled() || !f.cleared() {
		return nil
	}
	err := atomicfile.Write(f.job.SaveLatents, f.writeLatents)
	if err == nil {
		f.result.Latents = f.job.SaveLatents
	}
	return err
}

func (f *files) Frame(frame *image.NRGBA) error {
	if f.failure == nil {
		f.failure = f.write(frame)
	}
	if f.guard == nil || f.failure != nil && !f.sampled() {
		return f.failure
	}
	// Even if the writers have failed: the latents can be rescued only once the guard has seen all their frames.
	f.sample.Add(frame)
	return nil
}

func (f *files) write(frame *image.NRGBA) error {
	if f.writers == nil {
		if err := f.begin(); err != nil {
			return err
		}
	}
	for _, w := range f.writers {
		if err := w.Add(frame); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) begin() error {
	j := f.job
	record, err := f.record()
	if err != nil {
		return err
	}
	opt := output.Options{FPS: j.FPS, Frames: j.Frames, Settings: record, NoOverwrite: j.Unnamed}
	w, err := output.Create(f.ctx, j.Output, opt)
	if err != nil {
		return err
	}
	f.writers = append(f.writers, w)
	if j.ContactSheet == "" {
		return nil
	}
	opt.NoOverwrite = false
	if w, err = output.ContactSheet(f.ctx, j.ContactSheet, opt); err == nil {
		f.writers = append(f.writers, w)
	}
	return err
}

func (f *files) check() error {
	err := f.guard.Check(f.ctx, guard.Request{Stage: guard.Output, Prompts: f.job.Prompts, Frames: f.sample.Frames()})
	f.passed = err == nil
	return err
}

func (f *files) commit() error {
	err := cmp.Or(f.failure, f.saveLatents())
	paths := []*string{&f.result.Output, &f.result.ContactSheet}
	for i := 0; err == nil && i < len(f.writers); i++ {
		*paths[i], err = f.writers[i].Commit()
	}
	return err
}

func (f *files) abort() {
	for _, w := range f.writers {
		w.Abort()
	}
}
