package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cosmos/internal/sys/usage"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func wantTree(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	check(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		got = append(got, path)
		return err
	}))
	if !slices.Equal(got[1:], want) {
		t.Errorf("the folder holds %q, want %q", got[1:], want)
	}
}

func TestWriteMakesParentsAndHonoursModes(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o027))
	wantMode := func(path string, want fs.FileMode) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %v", path, info, err, want)
		}
	}
	path := "a/b/" + strings.Repeat("x", 255)
	check(t, Check(path))
	wantTree(t)
	check(t, Write(path, text("one")))
	wantMode("a", 0o750)
	wantMode(path, 0o640)

	check(t, os.Chmod(path, 0o600))
	check(t, Write(path, text("two")))
	wantMode(path, 0o600)
	wantFile(t, path, "two")
	wantTree(t, "a", "a/b", path)
}

func TestFailureLeavesWhatWasThere(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, Write("old", text("old")))
	broken := errors.New("broken")
	for _, path := range []string{"old", "new/file"} {
		err := Write(path, func(w io.Writer) error {
			check(t, text(strings.Repeat("x", 1<<20))(w))
			wantFile(t, "old", "old")
			return broken
		})
		if !errors.Is(err, broken) {
			t.Errorf("%s: %v", path, err)
		}
	}
	wantFile(t, "old", "old")
	wantTree(t, "old")
}

func TestLinksAreFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, Write("a/b/file", text("old")))
	check(t, os.Symlink("a/b/file", "file"))
	check(t, os.Symlink("a/b", "dir"))
	check(t, Write("file", text("new")))
	check(t, Write("dir/../c/up", text("up")))
	wantFile(t, "a/b/file", "new")
	wantTree(t, "a", "a/b", "a/b/file", "a/c", "a/c/up", "dir", "file")
}

func TestCheckNamesTheCause(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, Write("dir/file", text("")))
	check(t, syscall.Mkfifo("pipe", 0o666))
	check(t, os.Symlink("nowhere", "broken"))
	long := strings.Repeat("x", 256)
	cases := map[string]string{
		"":                   "empty",
		"dir":                "is a folder",
		"new/":               "is a folder",
		"pipe":               "pipe or socket",
		"dir/file/a/b":       "dir/file is not a folder",
		"broken/a":           "broken is not a folder",
		"new/../../a":        "does not exist",
		long:                 "too long",
		"new/" + long + "/a": "too long",
	}
	if runtime.GOOS == "linux" {
		cases["/proc/new/a"] = "/proc takes no new files"
	}
	for path, words := range cases {
		if err := Check(path); !usage.Is(err) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want a usage error with %q", path, err, words)
		}
	}
	wantTree(t, "broken", "dir", "dir/file", "pipe")
}

func TestRacingDraftsTakeDifferentNames(t *testing.T) {
	t.Chdir(t.TempDir())
	names := make([]string, 16)
	var all sync.WaitGroup
	for i := range names {
		draft, err := NewFile("a.png", Number)
		check(t, err)
		check(t, draft.Write(text(strconv.Itoa(i))))
		all.Go(func() {
			if names[i], err = draft.Publish(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	for i, name := range names {
		wantFile(t, name, strconv.Itoa(i))
	}
	wantTree(t, slices.Sorted(slices.Values(names))...)
	if !slices.Contains(names, "a.png") || !slices.Contains(names, "a-16.png") {
		t.Errorf("the names are %q", names)
	}
}
