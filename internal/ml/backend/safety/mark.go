package safety

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/lock"
)

// A mark is a file that says which kernel a process is trying. While the process lives, it locks the file and keeps touching it.
// If the process crashes, Go's report follows in the file, and the next process rules that kernel out.
//
// A mark with no report is most likely of a process that a scheduler killed. But a kernel can also exhaust the
// memory, or take the machine down. So its check is run again, and the kernel is ruled out if that too never ends.
type mark struct {
	Verdict
	Boot  string // names the running system, within which locks can be trusted
	Again bool   `json:",omitempty"` // the last process that ran this check was killed

	crashed bool
	remove  func()
}

const heartbeat = 500 * time.Millisecond

var boot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return cmp.Or(string(id), rand.Text())
})

func (l *Log) marks() string { return filepath.Join(l.folder.Path, "trying") }

// killed has an entry for each check whose last run was killed.
func (l *Log) killed() cache.Folder {
	return cache.Folder{Path: filepath.Join(l.folder.Path, "killed")}
}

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
	m.Again = l.killed().Get(v.key()) != nil
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666); err == nil {
		// A hung card can take the machine with it. Of the checks that several cards run at once, only the last gets the report.
		_ = errors.Join(json.NewEncoder(f).Encode(m), f.Sync(), debug.SetCrashOutput(f, debug.CrashOptions{}), f.Close())
	}
	stop := lock.KeepFresh(path, heartbeat)
	m.remove = sync.OnceFunc(func() {
		stop()
		_ = debug.SetCrashOutput(nil, debug.CrashOptions{})
		if errors.Is(os.Remove(path), fs.ErrNotExist) && m.Again { // this process was stopped for so long that another took it for dead
			l.folder.Remove(m.fatal().key())
		}
		l.killed().Remove(v.key())
		unlock()
	})
	return m
}

func (m mark) fatal() Verdict {
	m.Fatal, m.Failure = true, "two processes in a row were killed during its check"
	if m.crashed {
		m.Failure = "the process crashed during its check"
	}
	return m.Verdict
}

// bury stores what a dead process's mark says of its kernel.
func (l *Log) bury(m mark) error {
	if !m.crashed && !m.Again {
		return l.killed().Put(m.key())
	}
	l.killed().Remove(m.key())
	return l.store(m.fatal())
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
			if m, dead := l.abandoned(ctx, path); dead && l.bury(m) == nil {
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
	line, report, _ := bytes.Cut(text, []byte("\n"))
	if cmp.Or(readErr, statErr, json.Unmarshal(line, &m)) != nil {
		return m, touched, false
	}
	m.crashed = len(report) > 0
	return m, info.ModTime(), true
}
