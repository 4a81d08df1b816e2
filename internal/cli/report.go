package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"cosmos/internal/job"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A resultLine is what --json prints for an output. Scripts rely on these names.
type resultLine struct {
	Output       string             `json:"output"`
	Latents      string             `json:"latents,omitempty"`
	ContactSheet string             `json:"contact_sheet,omitempty"`
	Task         settings.Task      `json:"task"`
	Prompt       string             `json:"prompt"`
	Seed         int                `json:"seed"`
	Width        int                `json:"width"`
	Height       int                `json:"height"`
	Frames       int                `json:"frames"`
	Steps        int                `json:"steps"`
	Device       string             `json:"device"`
	Precision    string             `json:"precision"`
	Seconds      map[string]float64 `json:"seconds"` // by stage, and "total"
}

// report prints a job's result, and its stage times.
func report(cmd *cobra.Command, j job.Job, env job.Environment, result job.Result) error {
	if !j.Quiet {
		printTimes(cmd.ErrOrStderr(), j, result)
	}
	if !j.JSON {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), result.Output)
		return err
	}
	line := resultLine{
		Output: result.Output, Latents: result.Latents, ContactSheet: result.ContactSheet,
		Task: j.Task, Prompt: j.Prompts[0], Seed: j.Seed, Width: j.Width, Height: j.Height, Frames: j.Frames, Steps: j.Steps,
		Device: env.Device.Name(), Precision: env.Precision.String(),
		Seconds: map[string]float64{"total": result.Total.Seconds()},
	}
	for _, stage := range pipeline.Stages {
		line.Seconds[string(stage)] = result.Stages[stage].Seconds()
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(line)
}

// printTimes prints the table of NVIDIA's TensorRT demo.
func printTimes(w io.Writer, j job.Job, result job.Result) {
	const rule = "|-------------------|----------------|"
	row := func(name string, d time.Duration) { fmt.Fprintf(w, "| %-17s | %11.2f ms |\n", name, d.Seconds()*1000) }
	fmt.Fprintf(w, "%s\n| %-17s | %14s |\n%[1]s\n", rule, "Module", "Latency")
	for _, stage := range pipeline.Stages {
		if d, ran := result.Stages[stage]; ran && stage == pipeline.DenoiseStage {
			row(fmt.Sprintf("%s x %d", stage, j.Steps), d)
		} else if ran {
			row(string(stage), d)
		}
	}
	fmt.Fprintln(w, rule)
	row("Pipeline", result.Total)
	unit := "frame"
	if j.Task == settings.Txt2Img {
		unit = "image"
	}
	fmt.Fprintf(w, "%s\nThroughput: %.3g %s/s\n", rule, float64(j.Frames)/result.Total.Seconds(), unit)
}
