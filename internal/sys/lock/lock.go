// Package lock keeps processes from working on one thing at once. A lock is freed when its holder dies.
//
// Some cluster file systems have no locks: Lustre without its flock option, and NFS without lockd.
// There a lock is a marker file, which its holder keeps touching.
package lock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// ErrHeld says that someone else has a lock.
var ErrHeld = errors.New("another process has the lock")

const poll = 100 * time.Millisecond

// tryFlock is replaced by tests, to play a file system without locks.
var tryFlock = (*flock.Flock).TryLock

// Try locks a folder or a file, which it creates, or returns [ErrHeld].
func Try(ctx context.Context, path string) (unlock func(), err error) {
	l, marker := flock.New(path, flock.SetPermissions(0o666)), path+".soft" // as huggingface_hub names it
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		l, marker = flock.New(path, flock.SetFlag(os.O_RDONLY)), filepath.Join(path, ".cosmos.lock")
	}
	return try(ctx, l, marker)
}

// Claim is [Try] for a file that is there only while it is locked, or after its holder has died.
func Claim(ctx context.Context, path string) (func(), error) {
	for tries := 1; ; tries++ {
		l := flock.New(path, flock.SetPermissions(0o666))
		unlock, err := try(ctx, l, path+".soft")
		if err != nil {
			return nil, err
		}
		// The last holder may have removed the file after we opened it. On some mounts, no two looks at a file agree.
		held, _ := l.Stat()
		if there, _ := os.Stat(path); !l.Locked() || os.SameFile(held, there) || tries == 3 {
			return func() { os.Remove(path); unlock() }, nil
		}
		unlock()
	}
}

func try(ctx context.Context, l *flock.Flock, marker string) (unlock func(), err error) {
	switch locked, err := tryFlock(l); {
	case unsupported(err):
		return tryMarker(ctx, marker)
	case err != nil:
		return nil, fmt.Errorf("locking %s: %w", l.Path(), err)
	case !locked:
		return nil, ErrHeld
	}
	return func() { l.Close() }, nil
}

// Wait is [Try] until the lock is free. If it has to wait, it first calls waiting, unless that is nil.
func Wait(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	return Retry(ctx, Try, path, waiting)
}

// Retry is [Wait] for [Try] or [Claim].
func Retry(ctx context.Context, try func(context.Context, string) (func(), error), path string, waiting func()) (unlock func(), err error) {
	for ; ; waiting = nil {
		if unlock, err = try(ctx, path); !errors.Is(err, ErrHeld) {
			return unlock, err
		}
		if waiting != nil {
			waiting()
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// unsupported counts EBADF, since NFS locks only what is open for writing, which a folder cannot be.
func unsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.ENOLCK) || errors.Is(err, unix.EBADF)
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(poll):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
