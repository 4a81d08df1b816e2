package lock

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

func withoutLocks(t *testing.T) {
	oldFlock, oldFcntl := tryFlock, fcntl
	tryFlock = func(*flock.Flock) (bool, error) { return false, unix.ENOSYS }
	fcntl = func(uintptr, int, *unix.Flock_t) error { return unix.ENOLCK }
	t.Cleanup(func() { tryFlock, fcntl = oldFlock, oldFcntl })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestOneHolderAtATime(t *testing.T) {
	for _, locks := range []bool{true, false} {
		for _, name := range []string{"file", "."} {
			t.Run(fmt.Sprint(name, locks), func(t *testing.T) {
				if !locks {
					withoutLocks(t)
				}
				folder := t.TempDir()
				path := filepath.Join(folder, name)
				synctest.Test(t, func(t *testing.T) {
					unlock := must(Try(t.Context(), path))
					if _, err := Try(t.Context(), path); !errors.Is(err, ErrHeld) {
						t.Fatalf("a second try gave %v", err)
					}
					short, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					if _, err := Wait(short, path, nil); !errors.Is(err, context.DeadlineExceeded) {
						t.Fatalf("a cancelled wait gave %v", err)
					}
					start, waits := time.Now(), 0
					time.AfterFunc(3*abandoned, unlock)
					must(Wait(t.Context(), path, func() { waits++ }))()
					if waited := time.Since(start); waited < 3*abandoned || waits != 1 {
						t.Errorf("waited %v, and said so %d times", waited, waits)
					}
				})
				if left := must(os.ReadDir(folder)); len(left) > 0 && (!locks || name == ".") {
					t.Errorf("left %v", left)
				}
			})
		}
	}
}

func TestADeadHoldersMarkerIsTakenWhateverItsClockSaid(t *testing.T) {
	withoutLocks(t)
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		path := filepath.Join(t.TempDir(), "file")
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			must(0, errors.Join(os.WriteFile(path+".soft", nil, 0o666), os.Chtimes(path+".soft", start, start.Add(skew))))
			must(Try(t.Context(), path))()
			if waited := time.Since(start); waited < abandoned || waited > 2*abandoned {
				t.Errorf("waited %v", waited)
			}
		})
	}
}

func TestATableWithoutLocksKeepsNamesApart(t *testing.T) {
	withoutLocks(t)
	table := must(OpenTable(filepath.Join(t.TempDir(), "locks")))
	defer table.Close()
	synctest.Test(t, func(t *testing.T) {
		defer must(table.Try(t.Context(), "a"))()
		defer must(table.Try(t.Context(), "b"))()
		if _, err := table.Try(t.Context(), "a"); !errors.Is(err, ErrHeld) {
			t.Errorf("a second try gave %v", err)
		}
	})
}

func TestATablesLockDiesWithItsProcess(t *testing.T) {
	if path := os.Getenv("HOLD_TABLE"); path != "" {
		table := must(OpenTable(path))
		defer table.Close()
		must(table.Try(t.Context(), "a"))
		fmt.Println("held")
		must(io.Copy(io.Discard, os.Stdin))
		return
	}
	path := filepath.Join(t.TempDir(), "locks")
	holder := exec.Command(os.Args[0], "-test.run="+t.Name())
	holder.Env = append(os.Environ(), "HOLD_TABLE="+path)
	defer must(holder.StdinPipe()).Close()
	said := bufio.NewReader(must(holder.StdoutPipe()))
	must(0, holder.Start())
	must(said.ReadString('\n'))

	table := must(OpenTable(path))
	defer table.Close()
	must(table.Try(t.Context(), "b"))()
	if _, err := table.Try(t.Context(), "a"); !errors.Is(err, ErrHeld) {
		t.Errorf("while its holder lived, a try gave %v", err)
	}
	must(0, holder.Process.Kill())
	_ = holder.Wait()
	must(table.Try(t.Context(), "a"))()
}
