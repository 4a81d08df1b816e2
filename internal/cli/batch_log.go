package cli

import (
	"encoding/json"
	"errors"
	"fmt"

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
