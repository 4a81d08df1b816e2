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
	old := tryFlock
	tryFlock = func(*flock.Flock) (bool, error) { return false, unix.ENOSYS }
	t.Cleanup(func() { tryFlock = old })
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

func TestAClaimLeavesNoFile(t *testing.T) {
	for _, locks := range []bool{true, false} {
		if !locks {
			withoutLocks(t)
		}
		folder := t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			defer must(Claim(t.Context(), folder+"/a"))()
			defer must(Claim(t.Context(), folder+"/b"))()
			if _, err := Claim(t.Context(), folder+"/a"); !errors.Is(err, ErrHeld) {
				t.Errorf("a second try gave %v", err)
			}
		})
		if left := must(os.ReadDir(folder)); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	}
}

func TestAClaimOnARemovedFileIsNone(t *testing.T) {
	path, old := filepath.Join(t.TempDir(), "a"), tryFlock
	t.Cleanup(func() { tryFlock = old })
	tryFlock = func(l *flock.Flock) (bool, error) {
		tryFlock = old
		locked, err := l.TryLock()
		must(0, os.Remove(path))
		t.Cleanup(must(Claim(t.Context(), path))) // a third process makes the file anew
		return locked, err
	}
	if _, err := Claim(t.Context(), path); !errors.Is(err, ErrHeld) {
		t.Errorf("two hold it (%v)", err)
	}
}

func TestAClaimDiesWithItsProcess(t *testing.T) {
	if path := os.Getenv("HOLD"); path != "" {
		defer must(Claim(t.Context(), path))()
		fmt.Println("held")
		must(io.Copy(io.Discard, os.Stdin))
		return
	}
	path := filepath.Join(t.TempDir(), "locks")
	holder := exec.Command(os.Args[0], "-test.run="+t.Name())
	holder.Env = append(os.Environ(), "HOLD="+path)
	defer must(holder.StdinPipe()).Close()
	said := bufio.NewReader(must(holder.StdoutPipe()))
	must(0, holder.Start())
	must(said.ReadString('\n'))

	if _, err := Claim(t.Context(), path); !errors.Is(err, ErrHeld) {
		t.Errorf("while its holder lived, a try gave %v", err)
	}
	must(0, holder.Process.Kill())
	_ = holder.Wait()
	must(Claim(t.Context(), path))()
}
