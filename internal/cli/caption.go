package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/caption"
	"cosmos/internal/ml/backend"
	"cosmos/internal/model/reasoner"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

type captionCommand struct {
	*cobra.Command
	caption.Writer
	flags  *settingFlags
	shard  string
	dryRun bool
}

// A captionLine is what caption prints for an episode. Scripts rely on these names.
type captionLine struct {
	Episode string `json:"episode"`
	Status  string `json:"status"`
	Caption string `json:"caption,omitempty"`
	Output  string `json:"output,omitempty"` // if a model has written it, or is to
	Error   string `json:"error,omitempty"`
}

func newCaptionCommand() *cobra.Command {
	c := &captionCommand{Command: &cobra.Command{
		Use:   "caption FOLDER",
		Short: "Have the reasoner describe each episode that has no caption",
		Long: "Write a caption beside each picture, video and LeRobot episode below a folder, for batch to use. It is marked\n" +
			"as model-written, and never replaces your own. A rerun skips what is done. --model is " + reasoner.DefaultModel + " unless you name another.",
		Example: "  cosmos caption drives --shard auto\n  cosmos caption pick-cube --extend --camera top",
		Args:    arguments(cobra.ExactArgs(1)),
	}}
	set := c.Flags()
	set.BoolVar(&c.Extend, "extend", false, "also describe the episodes that have a caption or a task; the model's words then follow those")
	set.StringVar(&c.Camera, "camera", "", "the `NAME` of the LeRobot camera to look through (default: the first)")
	set.StringVar(&c.Instruction, "prompt", "", "the `TEXT` that asks for a caption (default: one that asks for the scene and its events)")
	set.StringVar(&c.shard, "shard", "0/1", "take every N-th episode from the I-th: `I/N`, or auto or auto/N under Slurm and Kubernetes")
	set.BoolVar(&c.dryRun, "dry-run", false, "say which episodes are left, and stop")
	c.flags = addSettingFlags(c.Command, settings.Video2World, "model", "revision", "quiet", "precision", "quantize", "device", "threads", "cache-dir", "hf-token")
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args[0]) }
	return c.Command
}

func (c *captionCommand) run(folder string) (err error) {
	defer c.Close()
	if c.Flags().Changed("prompt") && strings.TrimSpace(c.Instruction) == "" {
		return usage.Errorf("--prompt is empty; say what a caption should tell, or leave it out")
	}
	c.Writer.Root, c.Instruction = folder, cmp.Or(c.Instruction, caption.Instruction)
	if c.Shard, err = batch.ParseShard(c.shard, os.Getenv); err != nil {
		return err
	}
	flags, _ := c.flags.layer(c.Command) // only NVIDIA's flags can fail
	s, err := reasonerSettings(flags)
	if err != nil {
		return err
	}
	tasks, err := caption.Find(c.Context(), folder, c.Options)
	if err != nil {
		return err
	}
	console := newConsole(c.ErrOrStderr(), s.Quiet)
	if wanted := len(slices.DeleteFunc(slices.Clone(tasks), func(t caption.Task) bool { return !t.Wanted })); wanted > 0 && !c.dryRun {
		r, err := newReasoner(c.Command, s)
		if err != nil {
			return err
		}
		defer r.Close()
		if err := r.Open(c.Context(), true); err != nil {
			return err
		}
		c.Model, c.Writer.Name = r, settings.PublicName(s.Model)
		console.Start("captioning", wanted)
		defer console.End()
	}
	return c.describeAll(tasks, console)
}

func (c *captionCommand) describeAll(tasks []caption.Task, console *console) error {
	counts, own := map[string]int{}, 0
	for _, t := range tasks {
		line := captionLine{Episode: t.Name, Status: "skipped", Caption: t.Caption, Output: episode.Path(c.Writer.Root, t.DescriptionFile())}
		var err error
		switch {
		case t.Wanted && c.dryRun:
			line.Status, err = "planned", cmp.Or(t.Err, t.CaptionErr)
		case t.Wanted:
			line.Status = "done"
			line.Caption, err = c.Describe(c.Context(), t.Episode)
			console.Advance()
		case !t.Described:
			line.Output, own = "", own+1
		}
		if err != nil && (c.Context().Err() != nil || errors.Is(err, backend.ErrLost)) {
			return err
		} else if err != nil {
			line.Status, line.Output, line.Error = "failed", "", err.Error()
			console.Warn(fmt.Sprintf("%s has no caption: %v", episode.Path(c.Writer.Root, t.Name), err))
		}
		counts[line.Status]++
		if err := json.NewEncoder(c.OutOrStdout()).Encode(line); err != nil {
			return err
		}
	}
	console.End()
	console.Note(cmp.Or(listCounts(counts), "this shard has no episode"))
	if own > 0 {
		console.Note(fmt.Sprintf("%d episodes have a caption or a task of their own; --extend describes those too", own))
	}
	if counts["failed"] > 0 {
		return fmt.Errorf("%d of %d episodes could not be captioned; run the command again to retry them", counts["failed"], len(tasks))
	}
	return nil
}
