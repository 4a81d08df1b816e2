package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"cosmos/internal/sys/program"
	"cosmos/internal/sys/usage"
)

// Format is the version of what a guard program reads and answers.
const Format = 1

type command struct {
	program.Program
	digest string // as it was when the run began
}

// NewCommand returns the guard that runs a program once for each check.
func NewCommand(args []string, timeout time.Duration) (Guard, error) {
	p, err := program.New("--guard", args, timeout)
	if err != nil {
		return nil, err
	}
	return &command{p, p.Digest()}, nil
}

func (c *command) Digest() string { return c.digest }

func (c *command) Check(ctx context.Context, r Request) error {
	return conclude(ctx, c, r.Stage, c.check(ctx, r))
}

func (c *command) check(ctx context.Context, r Request) error {
	pictures, err := r.pictures()
	if err != nil {
		return err
	}
	answer, err := c.Run(ctx, struct {
		Format  int      `json:"format"`
		Stage   Stage    `json:"stage"`
		Prompts []string `json:"prompts"`
		Frames  [][]byte `json:"frames"`
	}{Format, r.Stage, append([]string{}, r.Prompts...), pictures})
	if err != nil {
		return err
	}

	var verdict struct {
		Allow  program.Once[bool]
		Reason string
	}
	switch err := json.Unmarshal(answer, &verdict); {
	case err != nil || !verdict.Allow.Given:
		return fmt.Errorf(`it printed %#q, not {"allow": true} or {"allow": false}`, usage.OneLine(string(answer)))
	case !verdict.Allow.Value:
		return &Blocked{r.Stage, usage.OneLine(verdict.Reason)}
	}
	return nil
}
