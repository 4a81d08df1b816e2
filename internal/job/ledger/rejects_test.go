package ledger

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

func TestAnOutputIsRejectedByThePathThatWasPrinted(t *testing.T) {
	root := paths.Real(t.TempDir())
	folder := root + "/runs/clips"
	lines := "clips/a.mp4\n./runs/clips/day/b.mp4\n" + root + "/link/clips/c.mp4\nother/d.mp4\n"
	err := errors.Join(os.MkdirAll(folder, 0o777), os.Symlink("runs", root+"/link"), os.WriteFile(folder+"/"+RejectsName, []byte(lines), 0o666))
	check := func(wanted map[string]bool) {
		t.Helper()
		for name, want := range wanted {
			if got, unread := new(Rejects).Has(folder + "/" + name); got != want || err != nil || unread != nil {
				t.Errorf("%s: got %t (%v, %v)", name, got, err, unread)
			}
		}
	}
	check(map[string]bool{"a.mp4": true, "day/b.mp4": true, "c.mp4": true, "b.mp4": false, "d.mp4": false})

	err = os.Mkdir(folder+"/clips", 0o777)
	check(map[string]bool{"a.mp4": false, "clips/a.mp4": true})
}

func TestCopiesOfTheListCount(t *testing.T) {
	for name, want := range map[string]bool{
		"rejected (1).txt": true, "rejected(12).txt": true, "rejected-2.txt": true, "Rejected.TXT": true, "rejected.txt.txt": true,
		"rejected copy 2.txt": true, "rejected - Copy (2).txt": true, "rejected (1) (1).txt": true,
		"rejected-2024.txt": false, "rejected by bob.txt": false, "not rejected.txt": false, "rejected.txt~": false,
	} {
		folder := paths.Real(t.TempDir())
		must(0, os.WriteFile(folder+"/"+name, []byte("day/a.mp4\n"), 0o666))
		if got := must(new(Rejects).Has(folder + "/day/a.mp4")); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestEditingTheListKeepsAllElse(t *testing.T) {
	for _, c := range []struct{ before, after string }{
		{"", "b.mp4\n"},
		{"# mine\n./a.mp4 \ncaf\xe9.mp4", "# mine\ncaf\xe9.mp4\nb.mp4\n"},
		{"\uFEFFa.mp4\r\n\r\nc.mp4\r\n\"a.mp4\"", "\uFEFF\r\nc.mp4\r\nb.mp4\r\n"},
		{"\xFF\xFEa\x00.\x00m\x00p\x004\x00\n\x00c\x00", "\xFF\xFEc\x00\n\x00b\x00.\x00m\x00p\x004\x00\n\x00"},
	} {
		folder := paths.Real(t.TempDir())
		path := folder + "/" + RejectsName
		must(0, errors.Join(os.WriteFile(path, []byte(c.before), 0o666), AddRejects(folder, []string{"b.mp4"}), RemoveRejects(path, []string{folder + "/a.mp4"})))
		if got := string(must(os.ReadFile(path))); got != c.after {
			t.Errorf("%q became %q", c.before, got)
		}
	}
}

func TestAWrongFileIsRefused(t *testing.T) {
	for want, write := range map[string]func(path string) error{
		"at most 64 MiB": func(path string) error { return errors.Join(os.WriteFile(path, nil, 0o666), os.Truncate(path, 3<<30)) },
		"over 1000000":   func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte("a\n"), maxRejects+1), 0o666) },
		"not plain text": func(path string) error { return os.WriteFile(path, []byte("a\x00.\x00"), 0o666) },
	} {
		folder := t.TempDir()
		must(0, write(folder+"/"+RejectsName))
		if _, err := new(Rejects).Has(folder + "/a.mp4"); !usage.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzRejects checks that any output can be added to any list that is read at all, and taken out again.
func FuzzRejects(f *testing.F) {
	f.Add([]byte("\uFEFF# a\r\nday\\b.mp4\n\"/c.mp4\""), " a\n\"b\".mp4")
	f.Add([]byte("\xFE\xFF\x00a\x00"), "é.mp4")
	f.Fuzz(func(t *testing.T, data []byte, name string) {
		folder := paths.Real(t.TempDir())
		path, output := folder+"/"+RejectsName, filepath.Join(folder, name)
		must(0, os.WriteFile(path, data, 0o666))
		if _, err := new(Rejects).Has(folder + "/a.mp4"); err != nil || !filepath.IsLocal(name) || output == folder || !utf8.ValidString(name) || len(name) > 255 {
			return
		}
		if must(0, AddRejects(folder, []string{name})); !must(new(Rejects).Has(output)) {
			t.Fatal("it was not rejected")
		}
		if must(0, RemoveRejects(path, []string{output})); must(new(Rejects).Has(output)) {
			t.Fatal("it is still rejected")
		}
	})
}

func TestALineThatIsAppendedDuringAnEditStays(t *testing.T) {
	folder := paths.Real(t.TempDir())
	path := folder + "/" + RejectsName
	must(0, AddRejects(folder, []string{"a.mp4", "b.mp4"}))
	beforeReplacing = func() { must(0, appendTo(path, []byte("late.mp4\n"))) }
	defer func() { beforeReplacing = func() {} }()
	must(0, RemoveRejects(path, []string{folder + "/a.mp4"}))
	if got := string(must(os.ReadFile(path))); got != "b.mp4\nlate.mp4\n" {
		t.Errorf("the list is %q", got)
	}
}
