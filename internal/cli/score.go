package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/dataset"
	"cosmos/internal/dataset/critic"
	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

type scoreCommand struct {
	*cobra.Command
	setFlags
	judge   *judgeFlags
	machine *settingFlags
	shard   string
	workers int
}

// A scoreLine is what score prints for a clip. Scripts rely on these names.
type scoreLine struct {
	Output      string   `json:"output"`
	Status      string   `json:"status"`
	Critic      string   `json:"critic,omitempty"`
	Score       *float64 `json:"score,omitempty"`
	Fidelity    *float64 `json:"fidelity,omitempty"`
	Reason      string   `json:"reason,omitempty"`
	Flags       []string `json:"flags,omitempty"`
	DuplicateOf string   `json:"duplicate_of,omitempty"`
	Error       string   `json:"error,omitempty"`
}

func newScoreCommand() *cobra.Command {
	s := &scoreCommand{Command: &cobra.Command{
		Use:   "score FOLDER",
		Short: "Rate clips, and flag frozen, black, duplicate and strayed ones",
		Long: "Ask a vision model or a program to rate each finished clip in a folder. The flags need neither,\n" +
			"and nor does the fidelity of a restyled clip to its source.\n" +
			"A critic is asked once about each clip, so a rerun does only what is new or has failed.",
		Example: "  cosmos score clips\n" +
			"  cosmos score clips --critic-model cosmos3-edge\n" +
			"  cosmos score clips --critic-url http://localhost:8000/v1 --critic-model nvidia/Cosmos-Reason1-7B --parallel 8\n" +
			"  cosmos score clips --critic-cmd ./critic.py --shard auto",
		Args: arguments(cobra.ExactArgs(1)),
	}}
	set := s.Flags()
	s.judge = addJudgeFlags(s.Command, "critic", "rate each clip", critic.KeyVariable)
	set.StringVar(&s.shard, "shard", "0/1", "score every N-th clip from the I-th: `I/N`, or auto or auto/N under Slurm and Kubernetes")
	set.IntVar(&s.workers, "parallel", 1, "score `N` clips at a time")
	s.add(s.Command, "keep the scores under this `NAME`; a new name has every clip rated again (default: from the model or the command)")
	s.machine = addSettingFlags(s.Command, settings.Video2World, "precision", "quantize", "device", "threads", "cache-dir", "hf-token")
	s.RunE = func(_ *cobra.Command, args []string) error { return s.run(args[0]) }
	return s.Command
}

// build returns the critic, or nil if no flag asks for one, and its reasoner if it has one.
func (s *scoreCommand) build() (_ critic.Critic, local *job.Reasoner, err error) {
	const maxWorkers = 256
	var judge critic.Critic
	f := s.judge
	switch machine, _ := s.machine.layer(s.Command); {
	case s.workers < 1 || s.workers > maxWorkers:
		err = usage.Errorf("--parallel must be from 1 to %d, not %d", maxWorkers, s.workers)
	case f.check() != nil:
		err = f.check()
	case f.isLocal():
		var on settings.Settings
		if on, err = reasonerSettings(machine); err == nil {
			on.Model, on.Quiet = f.model, s.quiet
			local, err = newReasoner(s.Command, on)
		}
		name, digest := job.ReasonerID(f.model)
		judge = critic.Asking(local, strings.TrimSpace(name+" "+digest))
	case len(machine) > 0:
		err = machine[0].Errorf("is for --critic-model with no --critic-url; remove it")
	case f.given("cmd"):
		judge, err = critic.NewCommand(f.command, f.timeout)
	case f.given("url"):
		judge, err = critic.NewModel(f.server())
	case s.Flags().Changed("critic-name"):
		err = usage.Errorf("there is no critic; add --critic-model or --critic-cmd")
	}
	return judge, local, err
}

func (s *scoreCommand) run(folder string) (err error) {
	run := dataset.Scoring{Workers: s.workers}
	if run.Shard, err = batch.ParseShard(s.shard, os.Getenv); err != nil {
		return err
	}
	var local *job.Reasoner
	if run.Critic, local, err = s.build(); err != nil {
		return err
	}
	if run.Critic != nil {
		s.Critic = cmp.Or(s.Critic, run.Critic.Name())
	}
	set, console, err := s.open(s.Command, folder)
	if err != nil {
		return err
	}
	if local != nil && set.Unscored(run) > 0 {
		defer local.Close()
		if err := local.Open(s.Context(), true); err != nil {
			return err
		}
	}

	counts, encoder := map[string]int{}, json.NewEncoder(s.OutOrStdout())
	run.Report = func(c *dataset.Clip, fresh bool, failure error) error {
		line := scoreLine{Output: set.Path(c.Name), Status: "skipped", Critic: set.Critic, Score: c.Score, Fidelity: c.Fidelity, Reason: c.Reason, Flags: c.Flags}
		if c.DuplicateOf != "" {
			line.DuplicateOf = set.Path(c.DuplicateOf)
		}
		if gone := c.MissingSource(); gone != "" && c.Fidelity == nil {
			console.Warn(gone + " is gone, so the clips that were restyled from it have no fidelity")
		}
		if failure != nil {
			line.Status, line.Error = string(job.Failed), failure.Error()
			console.Warn(fmt.Sprintf("%s has no score: %v", line.Output, failure))
		} else if fresh {
			line.Status = string(job.Done)
		}
		for _, name := range append([]string{line.Status}, c.Flags...) {
			counts[name]++
		}
		if fresh {
			console.Advance()
		}
		return encoder.Encode(line)
	}
	console.Start("scoring", max(set.Unscored(run), 1))
	err = set.Score(s.Context(), run)
	console.End()
	console.Note(cmp.Or(listCounts(counts), "there is no finished clip to score"))
	return err
}
