package lock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"
)

// The holder of a marker touches it this often, and has died if it misses many turns.
const (
	heartbeat = time.Second
	abandoned = 30 * heartbeat
)

// tryMarker takes a lock that is held while the file at path exists. It watches a marker that is
// there until its holder shows life, and does not trust its age, since a cluster's clocks differ.
func tryMarker(ctx context.Context, path string) (unlock func(), err error) {
	var seen fs.FileInfo
	for since := time.Now(); ; {
		marker, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			marker.Close()
			stop := KeepFresh(path, heartbeat)
			return sync.OnceFunc(func() { stop(); os.Remove(path) }), nil
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		switch info, err := statFresh(path); {
		case errors.Is(err, fs.ErrNotExist): // it has just been released
		case err != nil:
			return nil, err
		case seen == nil:
			seen = info
		case !info.ModTime().Equal(seen.ModTime()):
			return nil, ErrHeld
		case time.Since(since) > abandoned:
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			continue
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// statFresh opens the file, which makes NFS ask the server. Its cached times can be a minute old.
func statFresh(path string) (fs.FileInfo, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// KeepFresh touches path at each interval until stop is called, to show other machines that this process lives.
func KeepFresh(path string, interval time.Duration) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case now := <-time.After(interval):
				_ = os.Chtimes(path, now, now) // at worst another process does the same work beside us
			case <-stopped:
				return
			}
		}
	}()
	return sync.OnceFunc(func() { close(stopped) })
}
