package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	lockPoll = 100 * time.Millisecond
	// The holder of a soft lock touches it this often, and has died if it misses many turns.
	heartbeat = 2 * time.Second
	abandoned = 15 * heartbeat
)

// tryFlock is replaced by tests, to play a file system without flock.
var tryFlock = (*flock.Flock).TryLock

// lock takes the lock of f's blob. It calls waiting first if another process has it.
func (c cache) lock(ctx context.Context, f file, waiting func()) (unlock func() error, err error) {
	path := filepath.Join(c.locks(), f.checksum+".lock")
	lock := flock.New(path, flock.SetPermissions(0o666))
	locked, err := tryFlock(lock)
	switch {
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.ENOLCK): // Lustre without its flock option, NFS without lockd
		return softLock(ctx, path+".soft", sync.OnceFunc(waiting))
	case err == nil && !locked:
		waiting()
		_, err = lock.TryLockContext(ctx, lockPoll)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return lock.Close, nil
}

// softLock takes a lock that is held while the file at path exists, as huggingface_hub does
// without flock. It times a dead holder by this machine's clock, since a cluster's clocks differ.
func softLock(ctx context.Context, path string, waiting func()) (unlock func() error, err error) {
	var touched, noticed time.Time
	for {
		marker, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return keepAlive(path), marker.Close()
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		waiting()
		switch info, err := os.Stat(path); {
		case err != nil: // it has just been released
		case !info.ModTime().Equal(touched):
			touched, noticed = info.ModTime(), time.Now()
		case time.Since(noticed) > abandoned:
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// keepAlive touches the file at path until remove is called.
func keepAlive(path string) (remove func() error) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case now := <-time.After(heartbeat):
				_ = os.Chtimes(path, now, now) // at worst another process writes the same bytes beside us
			case <-done:
				return
			}
		}
	}()
	return func() error {
		close(done)
		return os.Remove(path)
	}
}
