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

	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
)

// An Outcome is that of one job of a list.
type Outcome struct {
	job.Outcome
	ID   string
	Line int
}

// ErrBlocked is in the error of a batch in which the guard blocked some jobs, and none failed.
var ErrBlocked = errors.New("blocked by the guard")

// A run is a plan under way.
type run struct {
	*Plan
	engine   *job.Engine
	observer job.Observer
	recorder *recorder
	rejects  ledger.Rejects
	report   func(Outcome) error

	mu       sync.Mutex
	progress progress
	counts   map[job.Status]int
	taken    []Job // by other processes, when their turn came
	lastPass bool
}

func (p *Plan) newRun(env job.Environment, engine *job.Engine, report func(Outcome) error) *run {
	return &run{
		Plan: p, engine: engine, observer: env.Observer, recorder: p.newRecorder(env), report: report,
		progress: progress{jobs: p.Jobs, devices: 1 + len(env.OtherDevices)}, counts: map[job.Status]int{},
	}
}

// Run runs the shard's jobs that are not finished. It calls report with each outcome, one at a time,
// and stops if that fails. A job's failure stops nothing, but makes Run return an error at the end.
// It does not wait for a job that another process is making.
func (p *Plan) Run(ctx context.Context, env job.Environment, report func(Outcome) error) error {
	engine := job.New(env)
	defer engine.Close()
	if err := p.openModels(ctx, env, engine); err != nil {
		return err
	}
	r := p.newRun(env, engine, report)
	if p.Jobs > 0 {
		r.recorder.open(p)
		defer r.recorder.close()
	}
	err := r.pass(ctx, p.Each)
	if taken := r.taken; err == nil && len(taken) > 0 { // by now they may be finished, or their process may have died
		r.lastPass = true
		err = r.pass(ctx, func(do func(Job) error) (err error) {
			for i := 0; err == nil && i < len(taken); i++ {
				err = do(taken[i])
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	return r.summarize()
}

// openModels tries the gates of all the shard's models, and then fetches what they lack. If there are several models,
// a failure stops only the jobs that need the missing one. If there is one, nothing can run, and saying so once is enough.
func (p *Plan) openModels(ctx context.Context, env job.Environment, engine *job.Engine) error {
	var jobs []settings.Settings
	for _, key := range slices.SortedFunc(maps.Keys(p.samples), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		jobs = append(jobs, p.samples[key])
	}
	if err := engine.CheckReasoners(ctx, settings.Settings{}); err != nil { // the guard's, which no job could do without
		return err
	}
	if err := job.DownloadModels(ctx, env, jobs...); err != nil && (len(jobs) == 1 || ctx.Err() != nil) {
		return err
	} else if err != nil {
		env.Observer.Warn("some jobs will fail, and the others go on: " + err.Error())
	}
	if len(p.groups) == 1 {
		return engine.Open(ctx, jobs[0])
	}
	return nil
}

func (r *run) pass(ctx context.Context, each func(func(Job) error) error) error {
	var unlisted error
	err := r.engine.Run(ctx, func(yield func([]job.Spec) bool) {
		unlisted = r.inRounds(ctx, each, func(_ []Job, specs []job.Spec) error {
			if !yield(specs) {
				return context.Canceled // Run says why
			}
			return nil
		})
	})
	return cmp.Or(err, unlisted)
}

// inRounds plans some jobs a round at a time, and calls do with each round.
func (r *run) inRounds(ctx context.Context, each func(func(Job) error) error, do func([]Job, []job.Spec) error) error {
	var round []Job
	flush := func() error {
		jobs := round
		round = nil
		specs, err := r.plan(ctx, jobs)
		if err != nil {
			return err
		}
		return do(jobs, specs)
	}
	err := each(func(j Job) error {
		if round = append(round, j); len(round) < job.RoundJobs {
			return nil
		}
		return flush()
	})
	if err != nil || len(round) == 0 {
		return err
	}
	return flush()
}

func (r *run) plan(ctx context.Context, jobs []Job) ([]job.Spec, error) {
	r.prepare(ctx, jobs)
	requests := make([]job.Request, len(jobs))
	for i := range jobs {
		var err error
		if requests[i], err = r.request(&jobs[i]); err != nil {
			return nil, err
		}
	}
	return r.engine.Plan(ctx, requests...), nil
}

func (r *run) request(j *Job) (request job.Request, err error) {
	started := false
	request = job.Request{
		Job: j.Job, Fault: j.origin.fault, Receipt: r.recorder.receipt(*j),
		Started: func(start job.Start) job.Observer { started = true; return r.start(*j, start) },
		Ended:   func(o job.Outcome) error { return r.end(*j, o, started) },
	}
	if r.opt.Record.Provenance.Input != "" {
		request.Replay = &r.opt.Record
	}
	if j.oneOfWindows {
		request.WindowName = j.windowName
	}
	request.Rejected, err = r.rejects.Has(r.recorder.full(j.Output))
	return request, err
}

func windowSuffix(index int) string { return fmt.Sprint("-w", index) }

// windowName returns the output of the job that differs from this one only in its time window.
func (j *Job) windowName(index int) string {
	own := windowSuffix(j.TimeWindow.Index)
	at := strings.LastIndex(j.Output, own)
	return j.Output[:at] + windowSuffix(index) + j.Output[at+len(own):]
}

// start announces a job that takes a device.
func (r *run) start(j Job, start job.Start) job.Observer {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recorder.start(j)
	r.progress.begun++
	r.progress.work(time.Now())
	place := fmt.Sprintf("job %d of %d", r.progress.begun, r.Jobs)
	note := fmt.Sprintf("%s: %q", place, j.ID)
	if start.Differs != nil {
		note += ", redone for its " + strings.Join(start.Differs, ", ")
	}
	if left := r.progress.left(time.Now()); left != "" {
		place, note = place+", "+left, note+"; "+left
	}
	r.observer.Note(note)
	if overviewer, ok := r.observer.(Overviewer); ok {
		overviewer.Overview(place)
	}
	return r.observer
}

// end enters and reports a job, unless it was stopped, or is to be tried again.
func (r *run) end(j Job, o job.Outcome, started bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !started {
		r.progress.begun++
	}
	defer r.recorder.end(o)
	switch {
	case o.Status == job.Pending:
		return nil
	case o.Status == job.Running && !r.lastPass:
		r.progress.work(time.Now())
		r.taken = append(r.taken, j)
		return nil
	}
	r.recorder.enter(j, o)
	r.counts[o.Status]++
	return r.report(Outcome{o, j.ID, j.Line})
}

func (r *run) summarize() error {
	n := r.counts
	summary := fmt.Sprintf("%d done, %d skipped, %d failed, %d blocked", n[job.Done], n[job.Finished], n[job.Failed], n[job.Blocked])
	if n[job.Rejected] > 0 {
		summary += fmt.Sprintf(", %d rejected", n[job.Rejected])
	}
	if n[job.Running] > 0 {
		summary += fmt.Sprintf(", %d left to other workers", n[job.Running])
	}
	r.observer.Note(summary)
	switch {
	case n[job.Failed] > 0:
		return fmt.Errorf("%d of %d jobs failed; run the batch again to retry them", n[job.Failed], r.Jobs)
	case n[job.Blocked] > 0:
		return fmt.Errorf("%d of %d jobs were %w", n[job.Blocked], r.Jobs, ErrBlocked)
	}
	return nil
}

// SkimmedFrom is the number of jobs from which a dry run trusts the headers of videos, and does not decode them.
const SkimmedFrom = 200

// DryRun reports how each of the shard's jobs stands, in the order in which they would run.
func (p *Plan) DryRun(ctx context.Context, env job.Environment, engine *job.Engine, report func(Outcome) error) error {
	defer p.removeScratch()
	return p.newRun(env, engine, nil).inRounds(ctx, p.Each, func(jobs []Job, specs []job.Spec) error {
		for i, o := range engine.DryRun(ctx, p.Jobs >= SkimmedFrom, specs...) {
			if errors.Is(o.Err, errSkimmed) {
				o.Status, o.Err = job.Pending, nil
			}
			if err := cmp.Or(ctx.Err(), report(Outcome{o, jobs[i].ID, jobs[i].Line})); err != nil {
				return err
			}
		}
		return nil
	})
}
