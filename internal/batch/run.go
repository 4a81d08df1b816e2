package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/settings"
)

// A Status is how a job ended.
type Status string

// The statuses.
const (
	Done    Status = "done"
	Skipped Status = "skipped"
	Failed  Status = "failed"
	Blocked Status = "blocked"
)

// An Outcome is a job that has ended. One that was interrupted has none.
type Outcome struct {
	Job
	Status Status
	Result job.Result
	Err    error
	// Differs says why the job was run although it had files. See [job.Review].
	Differs []string
}

// ErrBlocked is in the error of a batch in which the guard blocked some jobs, and none failed.
var ErrBlocked = errors.New("blocked by the guard")

// roundJobs is how many jobs have their prompts encoded at once. They take 2 MB each at most, at 512 tokens.
const roundJobs = 512

// A run is a plan under way. The device works on the goroutine that called Run, between
// others that read the next inputs and one that finishes and reports the last jobs.
type run struct {
	*Plan
	env     job.Environment
	ending  chan func() Outcome
	begun   int
	differs map[string][]string // of this round's jobs, by id
}

// Run runs the shard's jobs that are not finished. It calls report with each outcome, one at a time,
// and stops if that fails. A job's failure stops nothing, but makes Run return an error at the end.
func (p *Plan) Run(ctx context.Context, env job.Environment, report func(Outcome) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	env.Archive = new(job.Archive)
	r := &run{Plan: p, env: env, ending: make(chan func() Outcome)}

	counts := map[Status]int{}
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for end := range r.ending {
			if o := end(); o.Status != Failed || ctx.Err() == nil {
				counts[o.Status]++
				if err := report(o); err != nil {
					stop(err)
				}
			}
		}
	})
	var err error
	for i := 0; err == nil && i < len(p.groups); i++ {
		err = r.group(ctx, p.groups[i])
	}
	close(r.ending)
	reporting.Wait()
	if summary := env.Archive.Summary(); summary != "" {
		defer env.Observer.Note(summary)
	}

	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	env.Observer.Note(fmt.Sprintf("%d done, %d skipped, %d failed, %d blocked", counts[Done], counts[Skipped], counts[Failed], counts[Blocked]))
	switch {
	case counts[Failed] > 0:
		return fmt.Errorf("%d of %d jobs failed; run the batch again to retry them", counts[Failed], p.Jobs)
	case counts[Blocked] > 0:
		return fmt.Errorf("%d of %d jobs were %w", counts[Blocked], p.Jobs, ErrBlocked)
	}
	return nil
}

// end reports a job once finish has returned. What the guard blocks leaves no earlier file among the results.
func (r *run) end(j Job, finish func() (job.Result, error)) {
	o := Outcome{Job: j, Status: Done, Differs: r.differs[j.ID]}
	r.ending <- func() Outcome {
		o.Result, o.Err = finish()
		if guard.IsBlocked(o.Err) {
			o.Status, o.Err = Blocked, errors.Join(o.Err, r.env.Archive.Withdraw(j.Job))
		} else if o.Err != nil {
			o.Status = Failed
		}
		return o
	}
}

// refuse ends a job that never reached the device.
func (r *run) refuse(j Job, err error) {
	r.begun++
	r.end(j, func() (job.Result, error) { return job.Result{}, err })
}

// group runs the rows that share a model, a round at a time.
func (r *run) group(ctx context.Context, rows []packedRow) error {
	var runner *job.Runner
	var unopened error
	var round []Job
	var survey job.Survey
	err := r.expand(rows, func(j Job) error {
		j = j.surveyed(ctx, &survey)
		if runner == nil && unopened == nil {
			runner, unopened = job.Open(ctx, j.Settings, r.env)
		}
		err := unopened
		if err == nil {
			j.Settings, err = runner.Complete(ctx, j.Settings)
		} else if len(r.groups) == 1 {
			return err // nothing can run, and saying so once is enough
		}
		if err != nil {
			r.refuse(j, err)
			return ctx.Err()
		}
		round = append(round, j)
		if len(round) == roundJobs {
			r.round(ctx, runner, round)
			round = nil
		}
		return ctx.Err()
	})
	if len(round) > 0 && ctx.Err() == nil {
		r.round(ctx, runner, round)
	}
	if runner != nil {
		err = errors.Join(err, runner.Close())
	}
	return err
}

func (r *run) round(ctx context.Context, runner *job.Runner, jobs []Job) {
	jobs = r.skipFinished(ctx, runner, jobs)
	prepare := sync.OnceFunc(func() {
		_ = runner.Prepare(ctx, settingsOf(jobs)) // a job whose prompt is missing tries again, and has the error to itself
	})
	for next := range feed(ctx, r.env, jobs) {
		if next.err == nil {
			next.err = job.CheckReplay(ctx, r.opt.Record, next.Settings, next.input)
		}
		if next.err != nil {
			r.refuse(next.Job, next.err)
			continue
		}
		prepare()
		r.begun++
		note := fmt.Sprintf("job %d of %d: %q", r.begun, r.Jobs, next.ID)
		if differs := r.differs[next.ID]; differs != nil {
			note += ", redone for its " + strings.Join(differs, ", ")
		}
		r.env.Observer.Note(note)
		r.end(next.Job, runner.Start(ctx, next.Job.Job, next.input, r.env.Observer))
	}
}

// skipFinished reports the jobs that are finished or cannot run, and returns the others.
func (r *run) skipFinished(ctx context.Context, runner *job.Runner, jobs []Job) (rest []Job) {
	r.differs = map[string][]string{}
	for some := range slices.Chunk(jobs, reviewsAtOnce) {
		if ctx.Err() != nil {
			return nil
		}
		for i, review := range reviewAll(ctx, some, runner.Review) {
			switch j := some[i]; review.Action {
			case job.Fail:
				r.refuse(j, review.Err)
			case job.Skip:
				r.begun++
				result := job.Result{Output: j.Output, Latents: j.SaveLatents, Actions: j.SaveActions, ContactSheet: j.ContactSheet, Warnings: runner.Warnings(j.Settings)}
				if review.Twinned {
					result = j.twinResult()
				}
				r.ending <- func() Outcome { return Outcome{Job: j, Status: Skipped, Result: result} }
			default:
				rest, r.differs[j.ID] = append(rest, j), review.Differs
			}
		}
	}
	return rest
}

func settingsOf(jobs []Job) []settings.Settings {
	all := make([]settings.Settings, len(jobs))
	for i, j := range jobs {
		all[i] = j.Settings
	}
	return all
}
