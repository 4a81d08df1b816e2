// Package job owns a job's life, for gen, batch and serve alike.
//
// An [Engine] plans a [Request] into a [Spec], reviews that against the files on the disk, and runs it. Nothing else
// in the package reaches a device or publishes a result, so no job can go around the guard.
package job

import (
	"context"
	"errors"

	"cosmos/internal/settings"
)

// An Engine plans, reviews and runs jobs. Its methods are safe for concurrent use, except where they say otherwise.
type Engine struct {
	*Forecaster // for its first device

	env     Environment
	workers []*worker // one for each device
	stream  lastStream
}

// New returns an engine, which the caller must close. Without a device, it can do all but run jobs.
func New(env Environment) *Engine {
	env.archive, env.models = new(archive), new(modelCache)
	e := &Engine{env: env, workers: []*worker{newWorker(env)}, Forecaster: NewForecaster(env)}
	for _, env.Device = range env.OtherDevices {
		e.workers = append(e.workers, newWorker(env))
	}
	return e
}

// Close frees the models, and says where the files went that jobs have replaced.
func (e *Engine) Close() error {
	e.env.archive.summarize(e.env.Observer)
	err := e.Forecaster.Close()
	for _, w := range e.workers {
		err = errors.Join(err, w.close())
	}
	return err
}

// A Request asks for one output. Only its job is required.
type Request struct {
	Job
	// Fault fails the job, and Rejected leaves it out, both before its input is looked at.
	Fault    error
	Rejected bool
	// Receipt is that of the job's last [Outcome], if the caller has kept it.
	Receipt string
	// Replay is the record that the job's settings came from. Its input must still be what it was.
	Replay *settings.File
	// WindowName returns the output of the same job with another time window, if that is in the run too.
	WindowName func(window int) string

	// Remake makes the job even if it is finished.
	Remake bool
	// Alone lets no other job be published while this one is on the device, or start until it has ended.
	Alone bool
	// Command has the settings of the whole gen command that the job is a part of. Its prompts pass the guard and the tokenizer
	// together. A failure saves the job's latents. If the guard blocks it, another job's output under its name stays.
	// If another process is making the output, it waits for that.
	Command *settings.Settings

	// Context stops this job alone. It must end when that of [Engine.Run] does.
	Context context.Context
	// Started is called when the job takes the device, and returns the observer of its progress.
	Started func(Start) Observer
	// Ended is called for one job at a time, before its lock is freed. An error stops the run.
	Ended func(Outcome) error
}

// A Start is a job that is about to be sampled, with the settings that its model has completed.
type Start struct {
	Job
	Differs    []string // as in [Outcome]
	Provenance settings.Provenance
}

// An Outcome is what a review found of a job, or what a run made of it.
type Outcome struct {
	Job
	Status Status
	Err    error // why it failed, was blocked, or was stopped
	// Differs says why the files under its names are not, or were not, the job's. It has the keys of settings, or
	// else one of "weights", "guard", "input" and "files", which means that one is missing or damaged.
	Differs []string
	Result  Result
	// Receipt lets the next review of a job that is done or finished start no process, and ask no guard.
	Receipt string
	// Guard names the one that has passed the output, if this run has a guard.
	Guard string
}

// A Status says how a job stands.
type Status string

// The statuses.
const (
	Pending   Status = "pending"   // it has no files, or it was stopped
	Stale     Status = "stale"     // its files are of other settings, weights or input
	Damaged   Status = "damaged"   // one of its files is missing or cut short
	Unchecked Status = "unchecked" // its files are right, but another guard passed them
	Running   Status = "running"   // another process has it
	Done      Status = "done"      // this run has made it
	Finished  Status = "finished"  // it was made before
	Failed    Status = "failed"
	Blocked   Status = "blocked"  // by the guard
	Rejected  Status = "rejected" // by the user
)

// NeedsSampling reports whether a run would take a job of this status to the device.
func (s Status) NeedsSampling() bool { return s == Pending || s == Stale || s == Damaged }
