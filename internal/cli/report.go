package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cosmos/internal/job"
	"cosmos/internal/job/resume"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// A resultLine is what --json prints for an output. Scripts rely on these names.
type resultLine struct {
	Output       string             `json:"output"`
	Latents      string             `json:"latents,omitempty"`
	Actions      string             `json:"actions,omitempty"`
	ContactSheet string             `json:"contact_sheet,omitempty"`
	Task         settings.Task      `json:"task"`
	Input        string             `json:"input,omitempty"`
	Prompt       string             `json:"prompt"`
	Seed         int                `json:"seed"`
	Width        int                `json:"width"`
	Height       int                `json:"height"`
	Frames       int                `json:"frames"`
	Steps        int                `json:"steps"`
	SkippedSteps int                `json:"skipped_steps,omitempty"`
	Device       string             `json:"device,omitempty"`
	Precision    string             `json:"precision,omitempty"`
	Seconds      map[string]float64 `json:"seconds,omitempty"` // by stage, and "total"
	Resumed      *resume.Position   `json:"resumed,omitempty"`
	Forecast     *job.Forecast      `json:"forecast,omitempty"` // in a dry run
	Warnings     []string           `json:"warnings,omitempty"`
}

// printResult prints a job's result, and its stage times.
func printResult(cmd *cobra.Command, j job.Job, env job.Environment, result job.Result) error {
	if !j.Quiet {
		printTimes(cmd.ErrOrStderr(), j, result)
	}
	if !j.JSON {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSuffix(result.Output+"\n"+result.Actions, "\n"))
		return err
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(newResultLine(j, env, result))
}

// plannedLine has what is known of a job before it runs.
func plannedLine(j job.Job) resultLine {
	return resultLine{
		Output: j.Output, Latents: j.SaveLatents, Actions: j.SaveActions, ContactSheet: j.ContactSheet, Task: j.Task,
		Input:  cmp.Or(j.Image, j.Video, j.InitImage, j.InitVideo),
		Prompt: j.Prompts[0], Seed: j.Seed, Width: j.Width, Height: j.Height, Frames: j.Frames, Steps: j.Steps,
	}
}

func newResultLine(j job.Job, env job.Environment, result job.Result) resultLine {
	line := plannedLine(j)
	line.Output, line.Latents, line.ContactSheet = cmp.Or(result.Output, j.Output), result.Latents, result.ContactSheet
	line.Actions = result.Actions
	line.Device, line.Precision = cmp.Or(result.Device, env.Device.Name()), env.Precision.String()
	line.SkippedSteps, line.Resumed, line.Warnings = result.Skipped, result.Resumed, result.Warnings
	line.Seconds = map[string]float64{"total": result.Total.Seconds()}
	for _, stage := range pipeline.Stages {
		line.Seconds[string(stage)] = result.Stages[stage].Seconds()
	}
	return line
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
	if j.StepCache > 0 {
		fmt.Fprintf(w, "Steps skipped by --step-cache: %d\n", result.Skipped)
	}
}
