package cache

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestAnyDamageIsAMiss(t *testing.T) {
	f, key := Folder{Path: filepath.Join(t.TempDir(), "new"), Limit: 1 << 20}, NewKey("a", 1)
	if err := f.Put(key, []byte("states")); err != nil || string(f.Get(key)) != "states" {
		t.Fatalf("got %q (%v)", f.Get(key), err)
	}
	good, _ := os.ReadFile(f.file(key))
	spoilt := [][]byte{NewKey("a", 2).Seal([]byte("states")), append(slices.Clone(good), 0)}
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 1
		spoilt = append(spoilt, flipped, good[:i])
	}
	for _, data := range spoilt {
		if err := os.WriteFile(f.file(key), data, 0o600); err != nil || f.Get(key) != nil {
			t.Fatalf("%q gives %q (%v)", data, f.Get(key), err)
		}
	}
}

func TestANewEntryReplacesNoneWithOrWithoutHardLinks(t *testing.T) {
	defer func() { link = os.Link }()
	for _, link = range []func(string, string) error{os.Link, func(string, string) error { return errors.ErrUnsupported }} {
		f, key := Folder{Path: t.TempDir()}, NewKey("a")
		for _, text := range []string{"first", "second"} {
			err := f.WriteNew(key, func(w io.Writer) error {
				_, err := w.Write(key.Seal([]byte(text)))
				return err
			})
			if files, _ := os.ReadDir(f.Path); err != nil || string(f.Get(key)) != "first" || len(files) != 1 {
				t.Errorf("after the %s write (%v), the entry is %q, among %v", text, err, f.Get(key), files)
			}
		}
	}
}

func TestKeysKeepTheirPartsApart(t *testing.T) {
	if NewKey("ab", "c") == NewKey("a", "bc") || NewKey([]int{1, 23}) == NewKey([]int{12, 3}) || NewKey(1) == NewKey("1") {
		t.Error("keys do not follow their parts")
	}
}

func TestTrimKeepsWhatWasUsedLast(t *testing.T) {
	f := Folder{Path: t.TempDir(), Limit: 3 * 100}
	notes := filepath.Join(f.Path, "notes.txt")
	if err := os.WriteFile(notes, make([]byte, 1000), 0o600); err != nil {
		t.Fatal(err)
	}
	for i := range 5 {
		if f.Put(NewKey(i), make([]byte, 100-32)) != nil || os.Chtimes(f.file(NewKey(i)), time.Time{}, time.Unix(int64(1e9+i), 0)) != nil {
			t.Fatal("cannot fill the cache")
		}
	}
	f.Get(NewKey(0))
	f.Trim()
	for i, want := range []bool{true, false, false, true, true} {
		if kept := f.Get(NewKey(i)) != nil; kept != want {
			t.Errorf("entry %d kept: %v", i, kept)
		}
	}
	if _, err := os.Stat(notes); err != nil {
		t.Error(err)
	}
}
