package job

import (
	"context"
	"image"
	"time"

	"cosmos/internal/output"
	"cosmos/internal/pipeline"
	"cosmos/internal/tensor"
)

// publish writes what produce makes to the job's files.
func (r *Runner) publish(ctx context.Context, j Job, produce func(pipeline.Sink) error) (Result, error) {
	start := time.Now()
	r.monitor.Times = nil
	record, err := j.Record(r.env.Provenance(j.Settings))
	if err != nil {
		return Result{}, err
	}
	f := &files{ctx: ctx, job: j, record: record}
	defer f.abort()

	if err = produce(f); err == nil {
		err = r.monitor.Time(pipeline.WriteStage, f.commit)
	}
	if err != nil && ctx.Err() == nil {
		f.abort() // a full disk may need the room
		err = f.rescue(err)
	}
	f.result.Stages, f.result.Total = r.monitor.Times, time.Since(start)
	return f.result, err
}

// files is the sink that writes a job's outputs. They are begun at the first frame,
// so that a process that is killed while sampling leaves nothing behind.
type files struct {
	ctx    context.Context
	job    Job
	record []byte

	chunks  []tensor.Tensor
	writers []output.Writer // the output's, then the contact sheet's
	result  Result
}

func (f *files) Latents(latents tensor.Tensor) error {
	f.chunks = append(f.chunks, latents)
	if f.job.SaveLatents == "" || len(f.chunks) < f.job.Chunks() {
		return nil
	}
	err := saveLatents(f.job.SaveLatents, f.chunks, f.record)
	if err == nil {
		f.result.Latents = f.job.SaveLatents
	}
	return err
}

func (f *files) Frame(frame *image.NRGBA) error {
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
	opt := output.Options{FPS: j.FPS, Frames: j.Frames, Settings: f.record, NoOverwrite: j.Unnamed}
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

func (f *files) commit() (err error) {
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
