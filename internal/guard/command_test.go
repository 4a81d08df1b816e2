package guard

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cosmos/internal/sys/chat"
	"cosmos/internal/sys/program"
	"cosmos/internal/sys/usage"
)

const allow = `echo '{"allow": true}'`

func script(t *testing.T, timeout time.Duration, text string, args ...string) Guard {
	t.Helper()
	g, err := NewCommand(append([]string{"sh", "-c", text}, args...), timeout)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestCommandVerdicts(t *testing.T) {
	for _, c := range [][2]string{
		{allow, "pass"},
		{`echo loading >&2; printf '{"score": 0.1,\r\n"allow": true}\r\n'`, "pass"},
		{`echo '{"allow": false}'`, "blocked:"},
		{`printf %s '{"allow": false, "reason": "a\nweapon\u001b[2J"}'`, "blocked:a weapon [2J"},
		{`true`, "failed:it printed ``"},
		{`cat`, "failed:it printed"},
		{`echo yes`, "failed:it printed `yes`"},
		{`echo true`, "failed:it printed"},
		{`echo null`, "failed:it printed"},
		{`echo {}`, "failed:it printed"},
		{`echo '{"allow": null}'`, "failed:it printed"},
		{`echo '{"allow": "true"}'`, "failed:it printed"},
		{`echo '{"allow": 1}'`, "failed:it printed"},
		{`echo '{"allow": true'`, "failed:it printed"},
		{`echo '{"allow": false, "allow": true}'`, "failed:it printed"},
		{allow + `; echo '{"allow": false}'`, "failed:it printed"},
		{`echo '{"allow": false}'; head -c 1100000 /dev/zero | tr '\0' ' '; ` + allow, "failed:longer than"},
		{allow + `; printf 'Traceback\nValueError: no GPU\n' >&2; exit 1`, "failed:exit status 1: ValueError: no GPU"},
		{`echo '{"allow": false}'; exit 3`, "failed:exit status 3"},
		{allow + `; kill -KILL $$`, "failed:signal: killed"},
	} {
		t.Run(c[0], func(t *testing.T) { wantOutcome(t, script(t, time.Minute, c[0]).Check(t.Context(), prompt), c[1]) })
	}
}

func TestCommandReadsTheRequest(t *testing.T) {
	t.Chdir(t.TempDir())
	g := script(t, time.Minute, `cat >question; `+allow)
	read := func(r Request) []byte {
		wantOutcome(t, g.Check(t.Context(), r), "pass")
		question, _ := os.ReadFile("question")
		return question
	}

	got := read(Request{Stage: Input, Prompts: []string{"\"$(date)\" <é>\n"}})
	if want := `{"format":1,"stage":"input","prompts":["\"$(date)\" <é>\n"],"frames":[]}` + "\n"; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}

	var question struct {
		Stage  string
		Frames [][]byte
	}
	got = read(Request{Stage: Output, Frames: []*image.NRGBA{flat(16, 16, 40), flat(1536, 16, 200)}})
	if err := json.Unmarshal(got, &question); err != nil || question.Stage != "output" || len(question.Frames) != 2 {
		t.Fatalf("%s: %v", got, err)
	}
	for i, want := range [][2]int{{16, 40}, {768, 200}} {
		if width, grey := greyOf(t, question.Frames[i]); [2]int{width, int(grey)} != want {
			t.Errorf("frame %d has width %d and grey %d, want %v", i, width, grey, want)
		}
	}

	wantOutcome(t, g.Check(t.Context(), Request{Stage: Output}), "failed:no frames")
}

func TestCommandNeedNotReadAllOfIt(t *testing.T) {
	long := Request{Stage: Input, Prompts: []string{strings.Repeat("a", 1<<20)}}
	wantOutcome(t, script(t, time.Minute, allow).Check(t.Context(), long), "pass")
}

func TestCommandThatHangsFails(t *testing.T) {
	wantOutcome(t, script(t, 100*time.Millisecond, allow+"; sleep 600").Check(t.Context(), prompt), "failed:no answer in 100ms")
}

func TestInterruptionEndsTheCommandsChildren(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	cause, said := errors.New("interrupted"), make(chan []byte)
	go func() {
		f, _ := os.Open(fifo) // returns once the child has the other end
		defer f.Close()
		cancel(cause)
		text, _ := io.ReadAll(f) // returns once the child is gone
		said <- text
	}()
	if err := script(t, time.Minute, `(sleep 20; echo alive) >"$0" & wait`, fifo).Check(ctx, prompt); !errors.Is(err, cause) {
		t.Errorf("got %v, want %v", err, cause)
	}
	if text := <-said; len(text) > 0 {
		t.Error("the child outlived the check")
	}
}

func TestCommandName(t *testing.T) {
	t.Chdir(t.TempDir())
	g := script(t, time.Minute, `touch "$1"; `+allow, "/opt/check.py", "check.log", "--token", "hunter2", "--key=hunter2")
	for range 2 { // the first run leaves a log
		if g.Name() != "command sh check.py" {
			t.Errorf("the name is %q", g.Name())
		}
		wantOutcome(t, g.Check(t.Context(), prompt), "pass")
	}
	if _, err := NewCommand([]string{"./check.log"}, time.Minute); !usage.Is(err) {
		t.Errorf("a file that is not executable: %v", err)
	}
}

func TestArgumentsTellGuardsApart(t *testing.T) {
	seen := map[string][]string{}
	for _, args := range [][]string{{"check"}, {"strict/check"}, {"lax/check"}, {"check", "a b"}, {"check", "a", "b"}} {
		p, _ := program.New("--guard", args, time.Minute) // it need not exist
		digest := p.Digest()
		if other, ok := seen[digest]; ok {
			t.Errorf("%q and %q are both %q", args, other, digest)
		}
		seen[digest] = args
	}
}

func TestAGuardIsKnownByItsScriptsAndItsAddress(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte("#!/bin/sh\n"+text), 0o777); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		command, file string
		counts        bool
	}{
		{"./check", "check", true},
		{"sh check.sh", "check.sh", true},
		{"sh check", "check", true},
		{"sh check.sh --rules=rules.yaml", "rules.yaml", true},
		{"./check.sh rules.py", "check.sh", true},
		{"sh -c 'sh check.sh | tee calls.txt'", "check.sh", true},
		{"sh -c 'sh check.sh | tee calls.txt'", "calls.txt", false},
		{"sh check.sh calls.log", "calls.log", false},
	} {
		var ids [3]string
		for i, text := range []string{"a", "a", "b"} {
			write(c.file, text)
			args, _ := program.Split("--guard", c.command)
			g, err := NewCommand(args, time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			ids[i] = ID(g)
		}
		if ids[0] != ids[1] || (ids[1] != ids[2]) != c.counts {
			t.Errorf("%s, as %s changes: %q", c.command, c.file, ids)
		}
	}
	at := func(url string) string {
		g, err := NewModel(chat.Config{URL: url, Model: "m"})
		if err != nil {
			t.Fatal(err)
		}
		return ID(g)
	}
	if id := at("http://127.0.0.1:1/v1"); id != at("http://127.0.0.1:1/v1/") || id == at("http://127.0.0.1:2/v1") || strings.Contains(id, "127.0") {
		t.Errorf("a model is %q", id)
	}
}
