package safety

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"cosmos/internal/sys/lock"
)

// A mark is a file that says which kernel a process is trying. If the process dies, it stays, and
// the next one rules that kernel out. While the process lives, it locks the file and keeps touching it.
type mark struct {
	Verdict
	Boot string // names the running system, within which locks can be trusted

	remove func()
}

const heartbeat = 500 * time.Millisecond

var boot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return cmp.Or(string(id), rand.Text())
})

func (l *Log) marks() string { return filepath.Join(l.folder.Path, "trying") }

// mark leaves one if it can.
func (l *Log) mark(ctx context.Context, v Verdict) mark {
	m, path := mark{Verdict: v, Boot: boot(), remove: func() {}}, filepath.Join(l.marks(), rand.Text()+".json")
	if l.folder.Path == "" || os.MkdirAll(l.marks(), 0o777) != nil {
		return m
	}
	unlock, err := lock.Try(ctx, path)
	if err != nil {
		return m
	}
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666); err == nil {
		_ = errors.Join(json.NewEncoder(f).Encode(m), f.Sync(), f.Close()) // a hung card can take the machine with it
	}
	stop := lock.KeepFresh(path, heartbeat)
	m.remove = sync.OnceFunc(func() {
		stop()
		if errors.Is(os.Remove(path), fs.ErrNotExist) { // this process was stopped for so long that another took it for dead
			l.folder.Remove(m.crashed().key())
		}
		unlock()
	})
	return m
}

func (m mark) crashed() Verdict {
	m.Fatal, m.Failure = true, "the process ended during its check"
	return m.Verdict
}

// collect turns the marks of dead processes into verdicts.
func (l *Log) collect(ctx context.Context) {
	if l.folder.Path == "" {
		return
	}
	entries, _ := os.ReadDir(l.marks())
	var group sync.WaitGroup
	for _, entry := range entries {
		group.Go(func() {
			path := filepath.Join(l.marks(), entry.Name())
			if m, dead := l.abandoned(ctx, path); dead && l.store(m.crashed()) == nil {
				os.Remove(path)
			}
		})
	}
	group.Wait()
}

// abandoned watches a mark until it shows life, goes, or is known to be a dead process's. Some clusters' locks hold only
// within a node, and their clocks differ, so another node's process is dead only when its mark has long been untouched.
func (l *Log) abandoned(ctx context.Context, path string) (m mark, dead bool) {
	const poll = heartbeat / 5
	m, touched, ok := readMark(path)
	for waited := time.Duration(0); ok && ctx.Err() == nil; waited += poll {
		unlock, err := lock.Try(ctx, path) // another collector may hold it for a moment, so a refusal settles nothing
		if err == nil {
			unlock()
		}
		_, again, there := readMark(path)
		switch silent := waited > l.Timeout/2; {
		case !there:
			if info, err := os.Stat(path); err == nil && info.Size() == 0 { // trying the lock made it again
				os.Remove(path)
			}
			return m, false
		case !again.Equal(touched):
			return m, false
		case silent || err == nil && m.Boot == boot():
			return m, !errors.Is(err, lock.ErrHeld)
		}
		time.Sleep(poll)
	}
	return m, false
}

// readMark opens the file, which makes NFS ask the server for its time.
func readMark(path string) (m mark, touched time.Time, ok bool) {
	f, err := os.Open(path)
	if err != nil {
		return m, touched, false
	}
	defer f.Close()
	text, readErr := io.ReadAll(f)
	info, statErr := f.Stat()
	if cmp.Or(readErr, statErr, json.Unmarshal(text, &m)) != nil {
		return m, touched, false
	}
	return m, info.ModTime(), true
}
