package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"cosmos/internal/dataset"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/usage"
)

type statusCommand struct {
	*cobra.Command
	json, watch bool
	interval    time.Duration
}

func newStatusCommand() *cobra.Command {
	c := &statusCommand{Command: &cobra.Command{
		Use:   "status FOLDER",
		Short: "Say how far a batch has come, over all its shards",
		Long: "Count the jobs of the batches that write to a folder, and show the time left, why jobs failed, and the workers\n" +
			"that are slow or lost. It only reads, so it is safe beside a run and on a login node.",
		Example: "  cosmos status clips --watch\n  cosmos status clips --json",
		Args:    arguments(cobra.ExactArgs(1)),
	}}
	set := c.Flags()
	set.SortFlags = false
	set.BoolVar(&c.json, "json", false, "print one line of JSON, with every cause and every worker")
	set.BoolVar(&c.watch, "watch", false, "keep refreshing until the run has ended")
	set.DurationVar(&c.interval, "interval", 5*time.Second, "the `TIME` between two refreshes; it implies --watch")
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args[0]) }
	return c.Command
}

func (c *statusCommand) run(folder string) error {
	if c.interval <= 0 {
		return usage.Errorf("--interval must be above 0, as in 5s or 1m, not %v", c.interval)
	}
	watch := c.watch || c.Flags().Changed("interval")
	for {
		progress, err := dataset.ReadProgress(c.Context(), folder)
		if err == nil {
			err = c.print(progress, watch)
		}
		if err != nil || !watch || progress.Ended() {
			return err
		}
		select {
		case <-c.Context().Done():
			return c.Context().Err()
		case <-time.After(c.interval):
		}
	}
}

func (c *statusCommand) print(p *dataset.Progress, watch bool) error {
	out := c.OutOrStdout()
	if c.json {
		return json.NewEncoder(out).Encode(p)
	}
	var text bytes.Buffer
	if watch && isTerminal(out) {
		text.WriteString("\x1b[H\x1b[J") // clears the screen
	}
	if watch {
		fmt.Fprintln(&text, time.Now().Format(time.DateTime))
	}
	fmt.Fprintln(&text, strings.Join(p.Summary(), "\n"))
	printCauses(&text, p.Causes)
	printTroubledWorkers(&text, p.Workers)
	_, err := text.WriteTo(out)
	return err
}

// statusRows is the most that a table of status has, so that all of it fits a terminal.
const statusRows = 8

func printTable(w io.Writer, rows []string) {
	if len(rows) > statusRows {
		rows = append(rows[:statusRows-1], fmt.Sprintf("and %d more, which --json lists", len(rows)-statusRows+1))
	}
	if len(rows) > 0 {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "\n%s\n", strings.Join(rows, "\n"))
		table.Flush()
	}
}

// cell keeps a ledger's text from moving the cursor.
func cell(text string) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.FieldsFunc(text, unicode.IsControl), " "))
}

func printCauses(w io.Writer, causes []dataset.Cause) {
	var rows []string
	for _, cause := range causes {
		example := cell(cause.Output)
		if cause.Jobs > 1 {
			example = "such as " + example
		}
		rows = append(rows, fmt.Sprintf("%d %s\t%s: %s", cause.Jobs, cell(string(cause.Status)), example, cell(cause.Error)))
	}
	printTable(w, rows)
}

func printTroubledWorkers(w io.Writer, workers []dataset.Worker) {
	var rows []string
	for _, worker := range workers {
		facts := "last heard from " + dataset.Roughly(worker.SecondsSinceSeen) + " ago"
		if worker.AtWork() {
			facts = dataset.Roughly(worker.SecondsPerJob) + " a job"
		}
		if len(worker.Outputs) > 0 {
			facts += ", on " + cell(strings.Join(worker.Outputs, ", "))
		}
		if worker.State != ledger.Working {
			rows = append(rows, fmt.Sprintf("%s\tshard %s\t%s, process %d\t%s", worker.State, worker.Shard, cell(worker.Host), worker.PID, facts))
		}
	}
	printTable(w, rows)
}
