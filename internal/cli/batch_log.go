package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/dataset/report"
	"cosmos/internal/job"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A jobLine is what batch prints for a job. Scripts rely on these names.
type jobLine struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	resultLine
	Action   string   `json:"action,omitempty"`
	Differs  []string `json:"differs,omitempty"`
	Rejected bool     `json:"rejected,omitempty"` // in a dry run
	Line     int      `json:"line"`
	Error    string   `json:"error,omitempty"`
}

func describe(plan *batch.Plan, shard settings.Part) string {
	return fmt.Sprintf("shard %v has %d of the list's %d jobs", shard, plan.Jobs, plan.Total)
}

// actions has what a dry run says that a run would do with a job of each status.
var actions = map[job.Status]string{
	job.Pending: "new", job.Stale: "redo", job.Damaged: "redo", job.Unchecked: "check", job.Finished: "skip", job.Rejected: "skip", job.Failed: "fail",
}

// printPlan prints a dry run. That downloads nothing, and gives no forecast for a job that
// does not fit here, since a list is often checked on another machine than will run it.
func (b *batchCommand) printPlan(plan *batch.Plan, shard settings.Part, s settings.Settings) error {
	ctx, console := b.Context(), newConsole(b.ErrOrStderr(), s.Quiet)
	g, err := b.guards.build()
	if err != nil {
		return err
	}
	s.Quiet = true
	env, noDevice := newEnvironment(b.Command, s)
	env.Guard, env.Hub, env.Observer = g, hubOptions(b.Command, s), newConsole(io.Discard, true)
	env.Hub.Offline = true
	engine := job.New(env)
	defer engine.Close()

	console.Note(describe(plan, shard))
	out := bufio.NewWriterSize(b.OutOrStdout(), 1<<16)
	encoder, counts, seconds := json.NewEncoder(out), map[string]int{}, 0.0
	err = plan.DryRun(ctx, env, engine, func(o batch.Outcome) error {
		line := jobLine{
			ID: o.ID, Status: "planned", resultLine: plannedLine(o.Job), Line: o.Line,
			Action: actions[o.Status], Differs: o.Differs, Rejected: o.Status == job.Rejected,
		}
		counts[line.Action]++
		if o.Err != nil {
			line.Error = o.Err.Error()
		} else if noDevice == nil {
			if forecast, err := engine.Forecast(ctx, o.Settings); err == nil {
				line.Forecast = &forecast
			}
		}
		if line.Forecast != nil && o.Status.NeedsSampling() {
			seconds += line.Forecast.Seconds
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
	if seconds > 0 {
		console.Note("on this machine that will take about " + roughly(seconds))
	}
	return nil
}

// A batchLog prints each outcome as it comes, and at the end writes the page of them all, if there is to be one.
type batchLog struct {
	cmd  *cobra.Command
	env  job.Environment
	page string
	rows []report.Row
}

func (l *batchLog) add(o batch.Outcome) error {
	line := jobLine{ID: o.ID, Status: string(o.Status), resultLine: newResultLine(o.Job, l.env, o.Result), Differs: o.Differs, Line: o.Line}
	if o.Status == job.Finished {
		line.Status = "skipped"
	}
	if o.Err != nil {
		line.Error = o.Err.Error()
		l.env.Observer.Warn(fmt.Sprintf("job %q %s: %v", o.ID, o.Status, o.Err))
	}
	if l.page != "" {
		row := report.Row{ID: o.ID, Status: line.Status, Prompt: line.Prompt, Output: line.Output, Error: line.Error, Seed: o.Seed, Total: o.Result.Total}
		row.Warnings = line.Warnings
		for _, stage := range pipeline.Stages {
			row.Stages = append(row.Stages, report.Stage{Name: string(stage), Time: o.Result.Stages[stage]})
		}
		l.rows = append(l.rows, row)
	}
	return json.NewEncoder(l.cmd.OutOrStdout()).Encode(line)
}

// close returns the batch's error, or that of the page. A batch that could not begin leaves an earlier page alone.
func (l *batchLog) close(batchErr error) error {
	if l.page == "" || batchErr != nil && len(l.rows) == 0 {
		return batchErr
	}
	if err := report.Write(l.cmd.Context(), l.page, l.rows); err != nil {
		return errors.New("the report could not be written: " + err.Error()) // a failure, whatever the cause
	}
	return batchErr
}
