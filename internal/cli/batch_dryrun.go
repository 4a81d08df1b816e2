package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"

	"cosmos/internal/batch"
	"cosmos/internal/job"
	"cosmos/internal/machine"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/settings"
)

// actions has what a dry run says that a run would do with a job of each status.
var actions = map[job.Status]string{
	job.Pending: "new", job.Stale: "redo", job.Damaged: "redo", job.Unchecked: "check", job.Finished: "skip", job.Rejected: "skip", job.Failed: "fail",
}

// printPlan prints a dry run. That downloads nothing, and fails no job for its
// memory, since a list is often checked on another machine than will run it.
func (b *batchCommand) printPlan(plan *batch.Plan, shard settings.Part, s settings.Settings) error {
	ctx, console := b.Context(), newConsole(b.ErrOrStderr(), s.Quiet)
	env, here, gpu, err := b.openForecasts(s)
	if err != nil {
		return err
	}
	defer here.close()
	defer gpu.close()
	engine := job.New(env)
	defer engine.Close()

	console.Note(describe(plan, shard))
	out := bufio.NewWriterSize(b.OutOrStdout(), 1<<16)
	encoder, counts := json.NewEncoder(out), map[string]int{}
	var disk job.DiskForecast
	err = plan.DryRun(ctx, env, engine, func(o batch.Outcome) error {
		line := jobLine{
			ID: o.ID, Status: "planned", resultLine: plannedLine(o.Job), Line: o.Line,
			Action: actions[o.Status], Differs: o.Differs, Rejected: o.Status == job.Rejected,
		}
		counts[line.Action]++
		if o.Err != nil {
			line.Error = o.Err.Error()
		} else {
			line.Forecast = cmp.Or(here.add(ctx, o.Outcome), gpu.add(ctx, o.Outcome))
			disk.Add(o.Outcome)
		}
		return encoder.Encode(line)
	})
	if err = cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	summary := fmt.Sprintf("%d new, %d to skip, %d to redo, %d that would fail", counts["new"], counts["skip"], counts["redo"], counts["fail"])
	if counts["check"] > 0 {
		summary += fmt.Sprintf(", %d for the guard to check again", counts["check"])
	}
	console.Note(summary)
	if counts["new"]+counts["redo"] > 0 {
		const aDay = 24 * 3600 // a longer run was not meant for a login node's CPU
		if here != nil && here.leftOut == 0 && (here.seconds < aDay || s.Device == "cpu") {
			console.Note("on this machine's CPU that will take about " + roughly(here.loading+here.seconds))
		}
		sayCost(console, plan, gpu, disk.Bytes())
	}
	return nil
}

// openForecasts returns a dry run's environment. here is nil unless this machine would run the jobs on its CPU.
func (b *batchCommand) openForecasts(s settings.Settings) (env job.Environment, here, gpu *timeForecast, err error) {
	card, err := machine.NamedCard(cmp.Or(b.card, "h100"))
	if err != nil {
		return env, nil, nil, err
	}
	s.Quiet = true
	if b.card == "" {
		env, _ = newEnvironment(b.Command, s) // a login node has no GPU to open
	}
	env.Hub, env.Observer = hubOptions(b.Command, s), newConsole(io.Discard, true)
	env.Hub.Offline = true
	if env.Guard, err = b.guards.build(); err != nil {
		return env, nil, nil, err
	}
	if env.Device != nil && machine.IsGPU(env.Device) {
		return env, nil, newTimeForecast(env), nil
	} else if env.Device != nil {
		here = newTimeForecast(env)
	}
	env.Device, env.Precision = card, card.Precision()
	if s.Precision == tensor.F32.String() {
		env.Precision = tensor.F32
	}
	return env, here, newTimeForecast(env), nil
}

// A timeForecast adds up the time of a run's jobs on one device. Its methods do nothing if it is nil.
type timeForecast struct {
	*job.Forecaster
	device           backend.Device
	seconds, loading float64
	leftOut          int
	why              error // of the first that is left out
}

func newTimeForecast(env job.Environment) *timeForecast {
	return &timeForecast{Forecaster: job.NewForecaster(env), device: env.Device}
}

// add returns the job's own forecast, if there is one.
func (t *timeForecast) add(ctx context.Context, o job.Outcome) *job.Forecast {
	if t == nil {
		return nil
	}
	forecast, err := t.Forecast(ctx, o.Settings)
	switch {
	case o.Status.NeedsSampling() && err != nil:
		t.leftOut, t.why = t.leftOut+1, cmp.Or(t.why, err)
	case o.Status.NeedsSampling():
		t.seconds, t.loading = t.seconds+forecast.Seconds-forecast.LoadSeconds, max(t.loading, forecast.LoadSeconds)
	}
	if err != nil {
		return nil
	}
	return &forecast
}

func (t *timeForecast) close() {
	if t != nil {
		t.Close()
	}
}

// sayCost takes the other shards to be like this one.
func sayCost(console *console, plan *batch.Plan, gpu *timeForecast, diskBytes float64) {
	if gpu.leftOut > 0 {
		console.Note(fmt.Sprintf("the time of %d jobs is not known: %v", gpu.leftOut, gpu.why))
	}
	scale, what := float64(plan.Total)/float64(plan.Jobs), "the whole run"
	if plan.Jobs < plan.Total {
		what += ", if the other shards are like this one,"
	}
	cost := humanize.Bytes(uint64(scale*diskBytes)) + " of disk"
	if gpu.seconds > 0 {
		cost = fmt.Sprintf("%s GPU-hours on %s, and %s", twoDigits(scale*(gpu.loading+gpu.seconds)/3600), gpu.device.Name(), cost)
	}
	console.Note(what + " will take about " + cost)
}

// twoDigits rounds a number to two significant digits, and to 0.01 at the least.
func twoDigits(x float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.2g", math.Max(x, 0.01)), 64)
	return humanize.Commaf(rounded)
}
