package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// A worker rewrites its file at each heartbeat, and is taken for silent once it has missed several.
const (
	heartbeat   = 5 * time.Second
	silentAfter = 6 * heartbeat
)

// A Worker is a batch that is running, or that ended without saying so.
type Worker struct {
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Machine string `json:"machine,omitempty"` // the same wherever PID means the same process
	Device  string `json:"device,omitempty"`

	Source string `json:"source"` // the Path of its [Source]
	Shard  int    `json:"shard"`
	Shards int    `json:"shards"`

	Started time.Time            `json:"started"`
	Seen    time.Time            `json:"seen"`           // its last heartbeat
	Jobs    map[string]time.Time `json:"jobs,omitempty"` // when it began each output that it has in hand
	Made    int                  `json:"made"`
	// SecondsPerJob is a mean that favours the last few jobs. It is 0 until one has been made.
	SecondsPerJob float64 `json:"seconds_per_job,omitempty"`

	path string
}

// A State says whether a worker is getting on.
type State string

// The states. Stopped and Dead can be seen only on the worker's own machine; elsewhere both look Silent.
const (
	Working State = "working"
	Stopped State = "stopped" // by a signal
	Silent  State = "silent"
	Dead    State = "dead"
)

// machine names this boot of this machine, and the container's own numbering of processes. It is empty without /proc.
var machine = sync.OnceValue(func() string {
	boot, unread := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if unread != nil || err != nil {
		return ""
	}
	return Digest(append(boot, namespace...))
})

// State asks the system about a worker on this machine, and goes by the heartbeat of any other.
func (w Worker) State(now time.Time) State {
	if w.Machine != "" && w.Machine == machine() && w.PID > 0 {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", w.PID)) // "PID (NAME) STATE ...", unless it is another user's
		switch state := stat[bytes.LastIndexByte(stat, ')')+1:]; {
		case bytes.HasPrefix(state, []byte(" Z")), errors.Is(syscall.Kill(w.PID, 0), syscall.ESRCH):
			return Dead
		case bytes.HasPrefix(state, []byte(" T")):
			return Stopped
		}
	}
	if now.Sub(w.Seen) > silentAfter {
		return Silent
	}
	return Working
}

// Workers returns the workers that have not left.
func (l Ledger) Workers() (workers []Worker, err error) {
	paths, err := l.files("worker")
	for _, path := range paths {
		if w := (Worker{path: path}); readFirst(path, &w) && w.Shard >= 0 && w.Shard < w.Shards {
			workers = append(workers, w)
		}
	}
	return workers, err
}

// A Presence keeps this process's [Worker] up to date. It is safe for concurrent use, and no job waits for its file.
type Presence struct {
	mu      sync.Mutex
	worker  Worker
	lastEnd time.Time

	changed, left chan struct{}
}

// Join enters this process as a worker on a shard of a source. It takes the place of one that was lost there.
func (l Ledger) Join(source string, shard, shards int, device string) *Presence {
	now := time.Now()
	others, _ := l.Workers()
	for _, w := range others {
		state := w.State(now)
		replaced := w.Source == source && (w.Shard == shard || w.Shards != shards) && (state == Dead || state == Silent)
		if replaced || now.Sub(w.Seen) > 24*time.Hour {
			os.Remove(w.path) // if it lives after all, its next heartbeat writes this again
		}
	}
	host, _ := os.Hostname()
	p := &Presence{changed: make(chan struct{}, 1), left: make(chan struct{}), worker: Worker{
		Host: host, PID: os.Getpid(), Machine: machine(), Device: device, Source: source, Shard: shard, Shards: shards,
		Started: now, Jobs: map[string]time.Time{}, path: l.file("worker", newID()),
	}}
	p.publish()
	go p.beat()
	return p
}

// Begin says that the worker is making an output.
func (p *Presence) Begin(output string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.worker.Jobs[output] = time.Now()
	p.change()
}

// End says that it no longer is. Only a job that was made counts for its pace.
func (p *Presence) End(output string, made bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &p.worker
	began, ok := w.Jobs[output]
	if !ok {
		return
	}
	delete(w.Jobs, output)
	if made {
		took := min(time.Since(began), time.Since(p.lastEnd)) // a job is sampled while the last is written
		w.Made, p.lastEnd = w.Made+1, time.Now()
		w.SecondsPerJob += (took.Seconds() - w.SecondsPerJob) / float64(min(w.Made, 8))
	}
	p.change()
}

func (p *Presence) change() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// beat publishes the worker at each change and each heartbeat, until it leaves.
func (p *Presence) beat() {
	for {
		select {
		case <-p.changed:
		case <-time.After(heartbeat):
		case <-p.left:
			return
		}
		p.publish()
	}
}

// publish does not flush the file, and tries again at the next heartbeat if it fails.
func (p *Presence) publish() {
	p.mu.Lock()
	p.worker.Seen = time.Now()
	line, _ := json.Marshal(p.worker) // it holds nothing that JSON cannot
	p.mu.Unlock()
	draft := filepath.Join(filepath.Dir(p.worker.path), "."+filepath.Base(p.worker.path))
	if os.WriteFile(draft, append(line, '\n'), 0o666) != nil || os.Rename(draft, p.worker.path) != nil {
		os.Remove(draft)
	}
}

// Leave removes the worker from the ledger. It may be called once.
func (p *Presence) Leave() {
	p.left <- struct{}{}
	os.Remove(p.worker.path)
}
