package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/machine"
	"cosmos/internal/settings"
)

// A generation is one run of gen.
type generation struct {
	cmd    *cobra.Command
	env    job.Environment
	engine *job.Engine

	settings settings.Settings
	config   job.File
	record   settings.File // the file of --config
	sheet    *job.Sheet
	resuming bool // it keeps the outputs that are finished

	begin       sync.Once
	stopProfile func()
	blocked     error
}

// generate runs the jobs of s. All that can be found wrong is found before any weight is read.
func generate(cmd *cobra.Command, s settings.Settings, configPath string, config settings.File, guards *guardFlags, dryRun bool) error {
	ctx := cmd.Context()
	env, err := newJobEnvironment(cmd, s, guards)
	if err != nil {
		return err
	}
	g := &generation{cmd: cmd, env: env, engine: job.New(env), config: job.File{Key: "config", Path: configPath}, record: config, stopProfile: func() {}}
	defer g.engine.Close()
	defer func() { g.stopProfile() }()
	if g.settings, g.sheet, err = job.SplitSheet(s, g.config); err != nil {
		return err
	}
	several := job.First(g.settings).Suffix != ""
	g.resuming = several && g.stoppedShort(ctx)
	first := g.engine.Plan(ctx, g.request(job.First(g.settings)))
	forecast, err := g.check(ctx, first[0], dryRun)
	if err != nil {
		return err
	} else if dryRun {
		return g.printDryRun(ctx, forecast)
	}
	rounds := slices.Values([][]job.Spec{first})
	if several {
		rounds = g.rounds(ctx)
	}
	if err := g.engine.Run(ctx, rounds); err != nil || g.blocked != nil {
		return cmp.Or(err, g.blocked)
	}
	return g.engine.WriteSheet(ctx, g.sheet)
}

func (g *generation) request(j job.Job) job.Request {
	j.Reads = []job.File{g.config}
	return job.Request{Job: j.WithSavedSeed(), Replay: &g.record, Remake: !g.resuming, Alone: true, Command: &g.settings, Started: g.started, Ended: g.ended}
}

// stoppedShort reports whether the last of several outputs is not finished. Once it is, the same command makes them all again.
// Random seeds count up from the first output's, so a command that stopped short takes that seed again.
func (g *generation) stoppedShort(ctx context.Context) bool {
	s := g.settings
	if s.Warmup > 0 {
		return false
	}
	isMade := func(j job.Job) bool {
		status := g.engine.Review(ctx, g.engine.Plan(ctx, job.Request{Job: j})[0]).Status
		return status == job.Finished || status == job.Unchecked
	}
	if first := job.First(s).WithEarlierSeed(); first.Seed != s.Seed && isMade(first) {
		s.Seed = first.Seed
	} else {
		s.Seed = job.First(s).WithSavedSeed().Seed
	}
	if isMade(job.Last(s)) {
		return false
	}
	g.settings.Seed = s.Seed
	return true
}

func (g *generation) rounds(ctx context.Context) iter.Seq[[]job.Spec] {
	return func(yield func([]job.Spec) bool) {
		var round []job.Request
		for j := range job.Expand(g.settings) {
			if len(round) == job.RoundJobs {
				if !yield(g.engine.Plan(ctx, round...)) {
					return
				}
				round = nil
			}
			round = append(round, g.request(j))
		}
		yield(g.engine.Plan(ctx, round...))
	}
}

// check refuses a command if any of its outputs may not be written, and says what it will take.
func (g *generation) check(ctx context.Context, first job.Spec, dryRun bool) (job.Forecast, error) {
	s := g.settings
	s.Frames = first.Job().Frames
	if err := cmp.Or(first.Err(), g.env.CheckPreview(s), job.Check(s, g.config)); err != nil {
		return job.Forecast{}, err
	}
	if s.Quiet && !dryRun { // timing the CPU would be of no use
		return job.Forecast{}, g.engine.Fits(ctx, first.Job().Settings)
	}
	forecast, err := g.engine.Forecast(ctx, first.Job().Settings)
	if err == nil {
		announce(g.env, first.Job().Settings, len(s.Prompts)*len(s.AllSeeds())*s.Count, forecast)
	}
	return forecast, err
}

func (g *generation) started(start job.Start) job.Observer {
	g.begin.Do(func() {
		if record, err := start.Record(start.Provenance); start.Verbose && err == nil {
			g.cmd.PrintErr(string(record))
		}
		g.stopProfile = machine.Profile(g.env.Observer)
	})
	if start.RandomSeed {
		g.env.Observer.Note(fmt.Sprintf("the seed is %d", start.Seed))
	}
	return g.env.Observer
}

// ended stops at the first failure. A blocked input is that of all the jobs, and each has its earlier files moved aside.
func (g *generation) ended(o job.Outcome) error {
	if blocked, ok := errors.AsType[*guard.Blocked](o.Err); ok && blocked.Stage == guard.Input && !o.AwaitsRefinement() {
		g.blocked = cmp.Or(g.blocked, o.Err)
		return nil
	} else if o.Err != nil {
		return o.Err
	}
	if o.Status == job.Finished {
		g.env.Observer.Note(o.Output + " is finished already")
		o.Quiet = true // it has no times to print
	}
	g.sheet.Add(o.Result.Output)
	return printResult(g.cmd, o.Job, g.env, o.Result)
}

// printDryRun prints the outputs that a run would make, unless it would fail.
func (g *generation) printDryRun(ctx context.Context, forecast job.Forecast) (err error) {
	for specs := range g.rounds(ctx) {
		for _, o := range g.engine.DryRun(ctx, false, specs...) {
			line := plannedLine(o.Job)
			line.Device, line.Precision, line.Forecast = g.env.Device.Name(), g.env.Precision.String(), &forecast
			switch {
			case o.Err != nil:
				return o.Err
			case o.JSON:
				err = json.NewEncoder(g.cmd.OutOrStdout()).Encode(line)
			default:
				_, err = fmt.Fprintln(g.cmd.OutOrStdout(), o.Output)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
