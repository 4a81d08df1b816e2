package cli_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/disintegration/imaging"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	scriptCommands["copytree"] = copyTree
	scriptCommands["samepixels"] = samePixels
	scriptCommands["truncate"] = truncate
	scriptCommands["await"] = await
	scriptCommands["listing"] = listing
}

// copytree FROM TO copies a folder, following links.
func copyTree(ts *testscript.TestScript, _ bool, args []string) {
	entries, err := os.ReadDir(ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Check(os.MkdirAll(ts.MkAbs(args[1]), 0o777))
	for _, entry := range entries {
		from, to := filepath.Join(args[0], entry.Name()), filepath.Join(args[1], entry.Name())
		if info, err := os.Stat(ts.MkAbs(from)); err == nil && info.IsDir() {
			copyTree(ts, false, []string{from, to})
		} else {
			ts.Check(os.WriteFile(ts.MkAbs(to), []byte(ts.ReadFile(from)), 0o666))
		}
	}
}

// [!] samepixels A B compares two pictures, whatever settings they record.
func samePixels(ts *testscript.TestScript, negated bool, args []string) {
	a, err := imaging.Open(ts.MkAbs(args[0]))
	ts.Check(err)
	b, err := imaging.Open(ts.MkAbs(args[1]))
	ts.Check(err)
	if same := reflect.DeepEqual(imaging.Clone(a), imaging.Clone(b)); same == negated {
		ts.Fatalf("same pixels: %v", same)
	}
}

// truncate FILE BYTES cuts a file.
func truncate(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.ParseInt(args[1], 10, 64)
	ts.Check(err)
	ts.Check(os.Truncate(ts.MkAbs(args[0]), size))
}

// await FILE TEXT waits until a program in the background has written some text to a file.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if data, _ := os.ReadFile(ts.MkAbs(args[0])); strings.Contains(string(data), args[1]) {
			return
		}
	}
	ts.Fatalf("%s never had %q", args[0], args[1])
}

// listing DIR NAME... checks that a folder holds exactly these entries, hidden ones included.
func listing(ts *testscript.TestScript, _ bool, args []string) {
	names, err := fs.Glob(os.DirFS(ts.MkAbs(args[0])), "*")
	ts.Check(err)
	if got, want := strings.Join(names, " "), strings.Join(args[1:], " "); got != want {
		ts.Fatalf("%s holds %q, want %q", args[0], got, want)
	}
}
