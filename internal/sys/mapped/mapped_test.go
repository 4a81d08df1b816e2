package mapped

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const size = 1 << 18

func openOnes(t *testing.T) (*File, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weights")
	must(t, os.WriteFile(path, bytes.Repeat([]byte{1}, size), 0o644))
	must(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	f, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f, path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func countOnes(f *File) (n int, err error) {
	defer Guard(&err)()
	return bytes.Count(f.Data, []byte{1}), nil
}

func TestAFileThatIsCutIsAnError(t *testing.T) {
	other, _ := openOnes(t)
	f, path := openOnes(t)
	must(t, os.Truncate(path, 0))
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			if n, _ := countOnes(f); n != 0 {
				t.Errorf("read %d ones", n)
			}
		})
	}
	readers.Wait()
	wantError(t, f.Check(), path+" was overwritten")

	// cp -p can put back both the size and the time.
	must(t, os.Truncate(path, size))
	must(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	wantError(t, f.Check(), path+" became unreadable")

	if n, err := countOnes(other); n != size || err != nil || other.Check() != nil {
		t.Errorf("another file has %d ones, %v, %v", n, err, other.Check())
	}
}

func TestCopyReadsTheFile(t *testing.T) {
	f, path := openOnes(t)
	must(t, os.WriteFile(path, []byte("abcdef"), 0o644))
	dst := make([]byte, 4)
	if Copy(dst, f.Data[2:5]); string(dst) != "cde\x00" || f.faulted.Load() {
		t.Errorf("copied %q", dst)
	}
	if Copy(dst, []byte("memory")); string(dst) != "memo" {
		t.Errorf("copied %q", dst)
	}
	if Copy(dst, f.Data[size/2:]); !f.faulted.Load() {
		t.Error("reading past the end went unnoticed")
	}
}

func TestAFileThatIsWrittenBetweenReadsIsAnError(t *testing.T) {
	f, path := openOnes(t)
	must(t, os.WriteFile(path, make([]byte, size), 0o644))
	wantError(t, f.Check(), path+" was overwritten")
}

func TestAFileThatIsRenamedOverStaysWhole(t *testing.T) {
	f, path := openOnes(t)
	must(t, os.Chmod(path, 0o444))
	must(t, os.WriteFile(path+".new", []byte{2}, 0o644))
	must(t, os.Rename(path+".new", path))
	if n, err := countOnes(f); n != size || err != nil || f.Check() != nil {
		t.Errorf("%d ones, %v, %v", n, err, f.Check())
	}
}

func TestOtherPanicsGoOn(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "other" {
			t.Errorf("recovered %v", cause)
		}
	}()
	defer Guard(nil)()
	panic("other")
}
