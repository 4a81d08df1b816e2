// Package critic rates clips: by their pixels alone, with a vision model, or with a user's program.
// Only a clear number is a score.
package critic

import (
	"context"
	"encoding/json"
	"fmt"
	"image"
	"strings"
	"time"

	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/program"
	"cosmos/internal/sys/usage"
)

// A Critic rates clips. It is safe for concurrent use.
type Critic interface {
	Rate(context.Context, Request) (Verdict, error)
	// Name tells it from other critics, and spells no secret, address or folder.
	Name() string
}

// A Request is what a critic is shown.
type Request struct {
	Output, Prompt, Input string
	Seed                  int
	Frames                []*image.NRGBA
	Source                []*image.NRGBA // for a restyled clip, the frame that each of Frames redraws
}

// A Verdict is a critic's answer. A higher score is better.
type Verdict struct {
	Score  float64
	Reason string
}

// Format is the version of what a critic program reads and answers.
const Format = 1

type command struct{ program.Program }

// NewCommand returns the critic that runs a command once for each clip.
func NewCommand(text string, timeout time.Duration) (Critic, error) {
	args, err := program.Split("--critic", text)
	if err != nil {
		return nil, err
	}
	p, err := program.New("--critic", args, timeout)
	return command{p}, err
}

func (c command) Name() string {
	return strings.TrimSpace(c.Program.Name() + " " + c.ArgumentsDigest())
}

func (c command) Rate(ctx context.Context, r Request) (Verdict, error) {
	question := map[string]any{"format": Format, "output": r.Output, "prompt": r.Prompt, "input": r.Input, "seed": r.Seed, "frames": chat.JPEGs(r.Frames...)}
	if r.Source != nil {
		question["source_frames"] = chat.JPEGs(r.Source...)
	}
	answer, err := c.Run(ctx, question)
	if err != nil {
		return Verdict{}, fmt.Errorf("the critic failed: %w", err)
	}
	verdict, ok := parseVerdict(answer)
	if !ok {
		return verdict, fmt.Errorf(`the critic printed %#q, not the likes of {"score": 0.7}`, usage.OneLine(string(answer)))
	}
	return verdict, nil
}

// parseVerdict takes one JSON object with one score. An object that also has an error is a failure, whatever its score.
func parseVerdict(text []byte) (Verdict, bool) {
	var answer struct {
		Score  program.Once[float64]
		Reason any
		Error  any
	}
	if json.Unmarshal(text, &answer) != nil || !answer.Score.Given || answer.Error != nil && answer.Error != "" && answer.Error != false {
		return Verdict{}, false
	}
	reason, _ := answer.Reason.(string)
	return Verdict{answer.Score.Value, usage.OneLine(reason)}, true
}
