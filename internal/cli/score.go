package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/dataset"
	"cosmos/internal/dataset/critic"
	"cosmos/internal/job"
	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/usage"
)

type scoreCommand struct {
	*cobra.Command
	setFlags
	url, model, command, shard string
	timeout                    time.Duration
	workers                    int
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
			"  cosmos score clips --critic-url http://localhost:8000/v1 --critic-model nvidia/Cosmos-Reason1-7B --parallel 8\n" +
			"  cosmos score clips --critic-cmd ./critic.py --shard auto",
		Args: arguments(cobra.ExactArgs(1)),
	}}
	set := s.Flags()
	set.StringVar(&s.url, "critic-url", "", "the base `URL` of an OpenAI-compatible API; the key is $"+critic.KeyVariable)
	set.StringVar(&s.model, "critic-model", "", "the `NAME` of the vision model at --critic-url")
	set.StringVar(&s.command, "critic-cmd", "", "a `COMMAND` that reads JSON about a clip, and prints {\"score\": 0.7}")
	set.DurationVar(&s.timeout, "critic-timeout", 2*time.Minute, "the `TIME` allowed for one request, or one run of the command")
	set.StringVar(&s.shard, "shard", "0/1", "score every N-th clip from the I-th: `I/N`, or auto or auto/N under Slurm and Kubernetes")
	set.IntVar(&s.workers, "parallel", 1, "score `N` clips at a time")
	s.add(s.Command, "keep the scores under this `NAME`; a new name has every clip rated again (default: from the model or the command)")
	s.RunE = func(_ *cobra.Command, args []string) error { return s.run(args[0]) }
	return s.Command
}

// build returns the critic, or nil if no flag asks for one.
func (s *scoreCommand) build() (critic.Critic, error) {
	const maxWorkers = 256
	given := s.Flags().Changed
	switch {
	case s.workers < 1 || s.workers > maxWorkers:
		return nil, usage.Errorf("--parallel must be from 1 to %d, not %d", maxWorkers, s.workers)
	case s.timeout <= 0:
		return nil, usage.Errorf("--critic-timeout must be above 0, as in 90s or 10m, not %v", s.timeout)
	case given("critic-cmd") && (given("critic-url") || given("critic-model")):
		return nil, usage.Errorf("give either --critic-cmd, or --critic-url with --critic-model")
	case given("critic-cmd"):
		return critic.NewCommand(s.command, s.timeout)
	case given("critic-url"):
		return critic.NewModel(chat.Config{URL: s.url, Model: s.model, Key: os.Getenv(critic.KeyVariable), Timeout: s.timeout})
	case given("critic-model") || given("critic-name") || given("critic-timeout"):
		return nil, usage.Errorf("there is no critic; add --critic-cmd, or --critic-url with the API's base, as in http://localhost:8000/v1")
	}
	return nil, nil
}

func (s *scoreCommand) run(folder string) (err error) {
	run := dataset.Scoring{Workers: s.workers}
	if run.Shard, err = batch.ParseShard(s.shard, os.Getenv); err != nil {
		return err
	}
	if run.Critic, err = s.build(); err != nil {
		return err
	}
	if run.Critic != nil {
		s.Critic = cmp.Or(s.Critic, run.Critic.Name())
	}
	set, console, err := s.open(s.Command, folder)
	if err != nil {
		return err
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
