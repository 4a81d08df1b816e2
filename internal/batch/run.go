package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
)

// A Status is how a job ended.
type Status string

// The statuses.
const (
	Done     Status = "done"
	Skipped  Status = "skipped"
	Failed   Status = "failed"
	Blocked  Status = "blocked"
	Rejected Status = "rejected" // by rejected.txt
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

// ErrRejected says why a dry run skips a job that is not finished.
var ErrRejected = errors.New("it is in " + ledger.RejectsName)

// roundJobs is how many jobs have their prompts encoded at once. They take 2 MB each at most, at 512 tokens.
const roundJobs = 512

// A run is a plan under way. The device works on the goroutine that called Run, between
// others that read the next inputs and one that finishes and reports the last jobs.
type run struct {
	*Plan
	env     job.Environment
	ending  chan func() Outcome
	differs map[string][]string // of this round's jobs, by id
	progress

	recorder *recorder
	rejects  ledger.Rejects
	begin    func() // opens the recorder, once there is a job to enter
}

// Run runs the shard's jobs that are not finished. It calls report with each outcome, one at a time,
// and stops if that fails. A job's failure stops nothing, but makes Run return an error at the end.
func (p *Plan) Run(ctx context.Context, env job.Environment, report func(Outcome) error) error {
	if err := p.download(ctx, env); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	env.Archive = new(job.Archive)
	r := &run{Plan: p, env: env, ending: make(chan func() Outcome), progress: progress{jobs: p.Jobs}, recorder: p.newRecorder(env)}
	r.begin = sync.OnceFunc(func() { r.recorder.open(p) })
	defer r.recorder.close()

	counts := map[Status]int{}
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for end := range r.ending {
			o := end()
			if o.Status != Failed || ctx.Err() == nil {
				r.recorder.enter(o)
				counts[o.Status]++
				if err := report(o); err != nil {
					stop(err)
				}
			}
			r.recorder.free(o.Output)
		}
	})
	var err error
	for i := 0; err == nil && i < len(p.groups); i++ {
		err = r.group(ctx, p.groups[i])
	}
	close(r.ending)
	reporting.Wait()
	defer env.Archive.Summarize(env.Observer)

	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	summary := fmt.Sprintf("%d done, %d skipped, %d failed, %d blocked", counts[Done], counts[Skipped], counts[Failed], counts[Blocked])
	if counts[Rejected] > 0 {
		summary += fmt.Sprintf(", %d rejected", counts[Rejected])
	}
	env.Observer.Note(summary)
	switch {
	case counts[Failed] > 0:
		return fmt.Errorf("%d of %d jobs failed; run the batch again to retry them", counts[Failed], p.Jobs)
	case counts[Blocked] > 0:
		return fmt.Errorf("%d of %d jobs were %w", counts[Blocked], p.Jobs, ErrBlocked)
	}
	return nil
}

// download tries the gates of all the shard's models, and then fetches what they lack. If there are several models, a
// failure stops only the jobs that need the missing one.
func (p *Plan) download(ctx context.Context, env job.Environment) error {
	var jobs []settings.Settings
	for _, key := range slices.SortedFunc(maps.Keys(p.samples), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		jobs = append(jobs, p.samples[key])
	}
	err := job.DownloadModels(ctx, env, jobs...)
	if err == nil || len(jobs) == 1 || ctx.Err() != nil {
		return err
	}
	env.Observer.Warn("some jobs will fail, and the others go on: " + err.Error())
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
	r.begin()
	r.begun++
	r.end(j, func() (job.Result, error) { return job.Result{}, err })
}

// pass ends a job that needs no work.
func (r *run) pass(j Job, status Status, result job.Result) {
	r.begin()
	r.begun++
	r.ending <- func() Outcome { return Outcome{Job: j, Status: status, Result: result} }
}

// group runs the rows that share a model, a round at a time.
func (r *run) group(ctx context.Context, rows []packedRow) error {
	var runner *job.Runner
	var unopened error
	var round []Job
	var survey job.Survey
	err := r.expand(rows, r.owns, func(j Job) error {
		j = r.prepared(ctx, j).surveyed(ctx, &survey)
		if runner == nil && unopened == nil {
			runner, unopened = job.Open(ctx, j.Settings, r.env)
		}
		err := unopened
		if err == nil {
			j.Settings, err = runner.Complete(ctx, j.Settings)
		} else if len(r.groups) == 1 {
			return err // nothing can run, and saying so once is enough
		}
		switch rejected, unreadable := r.rejects.Has(r.recorder.full(j.Output)); {
		case unreadable != nil:
			return unreadable
		case rejected:
			r.pass(j, Rejected, job.Result{})
		case err != nil || j.origin.fault != nil:
			r.refuse(j, cmp.Or(err, j.origin.fault))
		default:
			round = append(round, j)
		}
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

// lockPoll is the pause between two looks at a job that another process has.
const lockPoll = 200 * time.Millisecond

// round ends each of some jobs. One that another process is making comes last, when it is most likely finished.
func (r *run) round(ctx context.Context, runner *job.Runner, jobs []Job) {
	r.begin()
	for jobs = r.runFree(ctx, runner, jobs); len(jobs) > 0; jobs = r.runFree(ctx, runner, jobs) {
		r.env.Observer.Note(fmt.Sprintf("waiting for %q, which another batch is making", jobs[0].ID))
		for !r.recorder.take(ctx, jobs[0].Output) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(lockPoll):
			}
		}
	}
}

// runFree ends the jobs that no other process has, and returns the others.
func (r *run) runFree(ctx context.Context, runner *job.Runner, jobs []Job) (taken []Job) {
	r.differs = map[string][]string{}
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
		r.work(time.Now())
		if !r.recorder.take(ctx, next.Output) {
			taken = append(taken, next.Job)
		} else if len(r.skipFinished(ctx, runner, []Job{next.Job})) > 0 { // another process may have made it since the round began
			r.begun++
			r.announce(next.Job)
			r.end(next.Job, runner.Start(ctx, next.Job.Job, next.input, r.env.Observer))
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return taken
}

func (r *run) announce(j Job) {
	place := fmt.Sprintf("job %d of %d", r.begun, r.Jobs)
	note := fmt.Sprintf("%s: %q", place, j.ID)
	if differs := r.differs[j.ID]; differs != nil {
		note += ", redone for its " + strings.Join(differs, ", ")
	}
	if left := r.left(time.Now()); left != "" {
		place, note = place+", "+left, note+"; "+left
	}
	r.env.Observer.Note(note)
	if overviewer, ok := r.env.Observer.(Overviewer); ok {
		overviewer.Overview(place)
	}
}

// skipFinished reports the jobs that are finished or cannot run, and returns the others.
func (r *run) skipFinished(ctx context.Context, runner *job.Runner, jobs []Job) (rest []Job) {
	for some := range slices.Chunk(jobs, reviewsAtOnce) {
		if ctx.Err() != nil {
			return nil
		}
		for i, review := range reviewAll(ctx, some, runner.Review) {
			switch j := some[i]; review.Action {
			case job.Fail:
				r.refuse(j, review.Err)
			case job.Skip:
				result := runner.Skipped(j.Job)
				if review.Twinned {
					result = j.twinResult()
				}
				r.pass(j, Skipped, result)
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
