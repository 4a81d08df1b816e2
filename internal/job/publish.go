package job

import (
	"cmp"
	"context"
	"image"
	"io"
	"os"
	"slices"
	"time"

	"cosmos/internal/guard"
	"cosmos/internal/job/action"
	"cosmos/internal/job/resume"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video/output"
)

// A Result says what a job made, and how long it took.
type Result struct {
	Output, Latents, Actions, ContactSheet string

	Device   string // that made it
	Stages   map[pipeline.Stage]time.Duration
	Total    time.Duration
	Skipped  int              // steps
	Resumed  *resume.Position // nil if the job started afresh
	Warnings []string
}

// produce calls work with the sink for a job's files, which may fall backlog frames behind.
// publish waits for those and gives them their names; it does not use the device.
func (r *runner) produce(f *files, backlog int, work func(pipeline.Sink) error) (publish func() (Result, error)) {
	start := time.Now().Add(-r.monitor.Times[pipeline.TextStage]) // that of the round's prompts
	f.guard, f.archive, f.result.Device = r.env.Guard, r.env.archive, r.env.Device.Name()
	q := newQueue(f, backlog)
	err := work(q)
	times := &pipeline.Monitor{Times: r.monitor.Times, Skipped: r.monitor.Skipped}
	r.monitor.Times, r.monitor.Skipped = nil, 0

	return func() (Result, error) {
		err = cmp.Or(err, times.Time(pipeline.WriteStage, q.drain))
		if err == nil && f.guard != nil {
			err = times.Time(pipeline.GuardStage, func() error { return try(f.check) })
		}
		if err == nil {
			err = times.Time(pipeline.WriteStage, func() error { return try(f.commit) })
		}
		f.abort() // before the rescue: a full disk may need the room
		if err != nil && f.ctx.Err() == nil && f.mayPublish() && f.rescues {
			err = f.rescue(err)
		}
		f.result.Stages, f.result.Skipped, f.result.Total = times.Times, times.Skipped, time.Since(start)
		return f.result, err
	}
}

// files is the sink that writes a job's outputs. They are begun at the first frame,
// so that a process that is killed while sampling leaves no draft behind.
type files struct {
	ctx        context.Context
	job        Job
	provenance settings.Provenance
	archive    *archive
	progress   *pipeline.Progress // read only once the sampling is over; nil for a job that only decodes
	rescues    bool               // the latents, after a failure

	guard  guard.Guard // may be nil
	sample guard.Sample
	passed bool

	chunks  int       // that it was given
	actions []float32 // in the model's units
	stats   action.Stats
	writers []output.Writer // the output's, then the contact sheet's
	failure error           // of the writers
	result  Result
}

// mayPublish reports whether anything of the job may be published yet.
func (f *files) mayPublish() bool { return f.guard == nil || f.passed }

func (f *files) sampled() bool { return f.chunks == f.job.Chunks() }

func (f *files) Latents(tensor.Tensor) error {
	f.chunks++
	return f.saveLatents()
}

// saveLatents publishes them as soon as it may, if they are wanted.
func (f *files) saveLatents() error {
	if f.job.SaveLatents == "" || f.result.Latents != "" || !f.sampled() || !f.mayPublish() {
		return nil
	}
	if err := f.makeWay("save-latents"); err != nil {
		return err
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
	recordOf := j.Record
	if j.Public {
		recordOf = j.PublicRecord
	}
	record, err := recordOf(f.provenance)
	if err != nil {
		return err
	}
	opt := output.Options{FPS: j.FPS, Frames: j.Frames, Settings: record, NoOverwrite: j.Unnamed, BT601: j.BT601, Threads: j.Threads}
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
	err := f.guard.Check(f.ctx, guard.Request{Stage: guard.Output, Prompts: f.job.PromptsToGuard(), Frames: f.sample.Frames()})
	f.passed = err == nil
	return err
}

// commit publishes the output with its actions, or neither. A file of actions has no record, and is known by the output
// beside it. So the earlier one goes before the output comes: after a kill, the job lacks a file and is not finished.
func (f *files) commit() error {
	err := cmp.Or(f.failure, f.saveLatents())
	if err == nil {
		err = f.makeWay("save-actions", "output", "contact-sheet")
	}
	if err == nil && f.actions != nil && f.job.SaveActions != "" {
		err = removeTarget(f.job.SaveActions)
	}
	paths := []*string{&f.result.Output, &f.result.ContactSheet}
	for i := 0; err == nil && i < len(f.writers); i++ {
		*paths[i], err = f.writers[i].Commit()
		if err == nil && i == 0 && f.actions != nil {
			err = f.saveActions()
		}
	}
	return err
}

// removeTarget removes a file, or empties the one that a link points to.
func removeTarget(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return nil
	case info.Mode().IsRegular():
		return os.Remove(path)
	}
	return atomicfile.Write(path, func(io.Writer) error { return nil })
}

func (f *files) Actions(actions tensor.Tensor) error {
	f.actions = append(f.actions, actions.Floats()...)
	return nil
}

// predicted returns all the actions so far, in the units that the user asked for.
func (f *files) predicted() tensor.Tensor {
	return f.stats.Denormalize(tensor.Of(f.actions, len(f.actions)/f.job.ActionWidth, f.job.ActionWidth))
}

// saveActions takes the output back if it fails. The job's progress is kept, so no sampling is lost.
func (f *files) saveActions() (err error) {
	path := cmp.Or(f.job.SaveActions, actionsBeside(f.result.Output))
	write := func(w io.Writer) error { return action.Write(w, path, f.predicted()) }
	if f.job.SaveActions == "" {
		path, err = writeNew(path, write)
	} else {
		err = atomicfile.Write(path, write)
	}
	if err == nil {
		f.result.Actions = path
		return nil
	}
	for _, file := range output.Files(f.result.Output) {
		_ = removeTarget(file) // if it stays, the job still lacks its actions
	}
	f.result.Output = ""
	return err
}

// makeWay archives the earlier files under some of the job's names.
func (f *files) makeWay(keys ...string) error {
	for _, file := range f.job.Paths(settings.Output) {
		if slices.Contains(keys, file.Key) && (file.Key != "output" || !f.job.Unnamed) {
			if err := f.archive.makeWay(f.job, file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *files) abort() {
	for _, w := range f.writers {
		w.Abort()
	}
}
