package guard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"cosmos/internal/usage"
)

// Format is the version of what a guard program reads and answers.
const Format = 1

// maxAnswer is the most that is read from a program, in bytes.
const maxAnswer = 1 << 20

type command struct {
	args    []string
	timeout time.Duration
}

// NewCommand returns the guard that runs a program once for each check.
func NewCommand(args []string, timeout time.Duration) (Guard, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, usage.Errorf("--guard-cmd cannot run its program: %w; give an executable file, as in ./guard.sh or \"python3 guard.py\"", err)
	}
	return &command{args, timeout}, nil
}

// scriptName matches the likes of guard.py.
var scriptName = regexp.MustCompile(`^\w[\w.-]*\.(py|sh|bash|js|mjs|ts|rb|pl|jq|jar)$`)

// Name leaves out the arguments, which may be secrets, but for scripts. It goes by their spelling
// and not by what is on disk, because a batch redoes the outputs of a guard with another name.
func (c *command) Name() string {
	words := []string{"command", filepath.Base(c.args[0])}
	for _, arg := range c.args[1:] {
		if name := filepath.Base(arg); scriptName.MatchString(name) {
			words = append(words, name)
		}
	}
	return strings.Join(words, " ")
}

func (c *command) Check(ctx context.Context, r Request) error {
	return conclude(ctx, c, r.Stage, c.check(ctx, r))
}

func (c *command) check(ctx context.Context, r Request) error {
	pictures, err := r.pictures()
	if err != nil {
		return err
	}
	var question bytes.Buffer
	encoder := json.NewEncoder(&question)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(struct {
		Format  int      `json:"format"`
		Stage   Stage    `json:"stage"`
		Prompts []string `json:"prompts"`
		Frames  [][]byte `json:"frames"`
	}{Format, r.Stage, append([]string{}, r.Prompts...), pictures})
	if err != nil {
		return err
	}
	answer, err := c.run(ctx, &question)
	if err != nil {
		return err
	}

	var verdict struct {
		Allow  once
		Reason string
	}
	switch err := json.Unmarshal(answer, &verdict); {
	case err != nil || !verdict.Allow.given:
		return fmt.Errorf(`it printed %#q, not {"allow": true} or {"allow": false}`, usage.OneLine(string(answer)))
	case !verdict.Allow.value:
		return &Blocked{r.Stage, usage.OneLine(verdict.Reason)}
	}
	return nil
}

// run returns what the program printed, if it ended well and in time.
func (c *command) run(ctx context.Context, question *bytes.Buffer) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	stdout, stderr := tail{limit: maxAnswer}, tail{limit: 4096}
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = question, &stdout, &stderr
	// In a group of its own, so that a script's children end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second

	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no answer in %v (--guard-timeout)", c.timeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // a server that it started may keep its pipes
		if line := stderr.lastLine(); line != "" {
			err = fmt.Errorf("%w: %s", err, line)
		}
		return nil, err
	case stdout.cut:
		return nil, fmt.Errorf("its answer is longer than %d bytes", maxAnswer)
	}
	return stdout.data, nil
}

// once is a JSON boolean. encoding/json would let a second one overrule it.
type once struct{ given, value bool }

func (o *once) UnmarshalJSON(text []byte) error {
	if o.given || string(text) == "null" {
		return errors.New("not one boolean")
	}
	o.given = true
	return json.Unmarshal(text, &o.value)
}

// A tail keeps the end of what is written to it.
type tail struct {
	limit int
	data  []byte
	cut   bool
}

func (t *tail) Write(p []byte) (int, error) {
	if t.data = append(t.data, p...); len(t.data) > t.limit {
		t.data, t.cut = t.data[len(t.data)-t.limit:], true
	}
	return len(p), nil
}

// lastLine is where a traceback has its cause.
func (t *tail) lastLine() string {
	text := strings.TrimSpace(string(t.data))
	return usage.OneLine(text[strings.LastIndexByte(text, '\n')+1:])
}

// ArgumentsDigest tells a program's arguments from others, and is too short to give away a secret among them.
// The program's folder counts too. It is empty for a program with neither.
func ArgumentsDigest(g Guard) string {
	c, ok := g.(*command)
	if !ok || len(c.args) == 1 && c.args[0] == filepath.Base(c.args[0]) {
		return ""
	}
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(strings.Join(c.args, "\x00"))))
}
