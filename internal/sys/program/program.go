// Package program runs a user's program that reads a question as JSON and prints its answer.
package program

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mattn/go-shellwords"

	"cosmos/internal/sys/usage"
)

// maxAnswer is the most that is read from a program, in bytes.
const maxAnswer = 1 << 20

// A Program is run once for each question.
type Program struct {
	flag    string
	args    []string
	timeout time.Duration
}

// Split returns the words of a command. Messages name the flags that begin with flag, as in --guard-cmd.
func Split(flag, command string) ([]string, error) {
	parser := new(shellwords.Parser)
	args, err := parser.Parse(command)
	switch {
	case err != nil || parser.Position >= 0:
		return nil, usage.Errorf("%s-cmd takes a program and its arguments, with quotes in pairs; for a pipe or other shell syntax, use a script", flag)
	case len(args) == 0:
		return nil, usage.Errorf("%s-cmd is empty; give a program, or leave the flag out to run with no %s", flag, flag[2:])
	}
	return args, nil
}

// New returns a usage error if there is no such program.
func New(flag string, args []string, timeout time.Duration) (p Program, err error) {
	if _, err = exec.LookPath(args[0]); err != nil {
		err = usage.Errorf("%s-cmd cannot run its program: %w; give an executable file, as in ./%s.sh or \"python3 %[3]s.py\"", flag, err, flag[2:])
	}
	return Program{flag, args, timeout}, err
}

// scriptName matches the likes of guard.py.
var scriptName = regexp.MustCompile(`^\w[\w.-]*\.(py|sh|bash|js|mjs|ts|rb|pl|jq|jar)$`)

// Name leaves out the arguments, which may be secrets, but for scripts.
func (p Program) Name() string {
	words := []string{"command", filepath.Base(p.args[0])}
	for _, arg := range p.args[1:] {
		if name := filepath.Base(arg); scriptName.MatchString(name) {
			words = append(words, name)
		}
	}
	return strings.Join(words, " ")
}

// ArgumentsDigest tells a program's arguments from others, and is too short to give away a secret among them.
// The program's folder counts too. It is empty for a program with neither.
func (p Program) ArgumentsDigest() string {
	if len(p.args) == 1 && p.args[0] == filepath.Base(p.args[0]) {
		return ""
	}
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(strings.Join(p.args, "\x00"))))
}

// maxHashed is the size up to which a file is known by its bytes. A larger one, such as a model, is known by its size.
const maxHashed = 256 << 20

// Digest is [Program.ArgumentsDigest] with the content of each file that the command names, such as a script or a policy.
// It leaves out logs, and the interpreter of a script, which may differ from node to node.
func (p Program) Digest() string {
	h := sha256.New()
	fmt.Fprintf(h, "%q", p.args)
	isScript := func(path string) bool { return scriptName.MatchString(filepath.Base(path)) }
	files := slices.Clone(p.args[1:])
	for _, arg := range p.args[1:] {
		if words := strings.Fields(arg); len(words) > 1 { // as after sh -c
			files = append(files, slices.DeleteFunc(words, func(word string) bool { return !isScript(word) })...)
		}
	}
	if isScript(p.args[0]) || !slices.ContainsFunc(files, isScript) {
		program, _ := exec.LookPath(p.args[0])
		files = append(files, program)
	}
	for _, path := range files {
		if _, value, ok := strings.Cut(path, "="); ok && strings.HasPrefix(path, "-") {
			path = value
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || slices.Contains([]string{".log", ".jsonl"}, filepath.Ext(path)) {
			continue
		}
		fmt.Fprintln(h, info.Size())
		if file, err := os.Open(path); err == nil {
			if info.Size() <= maxHashed {
				_, _ = io.Copy(h, file)
			}
			file.Close()
		}
	}
	return fmt.Sprintf("%.3x", h.Sum(nil))
}

// Run returns what the program printed when it was given the question as JSON, if it ended well and in time.
func (p Program) Run(ctx context.Context, question any) ([]byte, error) {
	var stdin bytes.Buffer
	encoder := json.NewEncoder(&stdin)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(question); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	stdout, stderr := tail{limit: maxAnswer}, tail{limit: 4096}
	cmd := exec.CommandContext(ctx, p.args[0], p.args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &stdin, &stdout, &stderr
	// In a group of its own, so that a script's children end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second

	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no answer in %v (%s-timeout)", p.timeout, p.flag)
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

// A tail keeps the end of what is written to it.
type tail struct {
	limit int
	data  []byte
	cut   bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	if len(t.data) > t.limit {
		t.data, t.cut = t.data[len(t.data)-t.limit:], true
	}
	return len(p), nil
}

// lastLine is where a traceback has its cause.
func (t *tail) lastLine() string {
	text := strings.TrimSpace(string(t.data))
	return usage.OneLine(text[strings.LastIndexByte(text, '\n')+1:])
}

// Once is a value in a program's JSON answer. encoding/json would take null for zero, and let a second value overrule the first.
type Once[T any] struct {
	Given bool
	Value T
}

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Once[T]) UnmarshalJSON(text []byte) error {
	if o.Given || string(text) == "null" {
		return errors.New("not one value")
	}
	o.Given = true
	return json.Unmarshal(text, &o.Value)
}
