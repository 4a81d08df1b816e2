package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
)

// A Source is a list, or a folder of episodes. The ledger has the jobs of the last batch that ran on each.
type Source struct {
	Path  string    `json:"path"`  // empty for standard input or a pipe
	Typed string    `json:"typed"` // as on the command line
	Time  time.Time `json:"time"`
	// Digest covers all the jobs, so that a shard can tell that another has written them.
	Digest string `json:"digest,omitempty"`
}

// A Job is one output that a batch asked for.
type Job struct {
	Output string `json:"output"`
	ID     string `json:"id"`
	// Key changes with anything that may change the output, and Row with what the source says of it.
	Key    string `json:"key"`
	Row    string `json:"row"`
	Prompt string `json:"prompt"`
	Seed   int    `json:"seed"`

	Input string  `json:"input,omitempty"` // as the job has it
	File  string  `json:"file,omitempty"`  // the same, from the ledger's folder
	Start float64 `json:"start,omitempty"`
	End   float64 `json:"end,omitempty"`

	Controls []Control `json:"controls,omitempty"`
	Actions  string    `json:"actions,omitempty"` // the file that it predicts or follows, from the ledger's folder

	Episode *Episode `json:"episode,omitempty"` // nil for a job of a list
	Notes   []Note   `json:"notes,omitempty"`
}

// A Control is a video that a job follows.
type Control struct {
	Kind string `json:"kind"`
	File string `json:"file,omitempty"` // from the ledger's folder; empty if it is computed from the input
}

// An Episode is where a job of a folder comes from.
type Episode struct {
	ID     string  `json:"id"` // with which the ids of its jobs begin
	Name   string  `json:"name"`
	File   string  `json:"file"` // inside the source
	Camera string  `json:"camera,omitempty"`
	Start  float64 `json:"start,omitempty"` // seconds into the file
	FPS    float64 `json:"fps,omitempty"`   // of a LeRobot data set

	Prefix string `json:"prefix,omitempty"` // the folder that keeps a second source's names apart; ID and Name begin with it
	Group  string `json:"group,omitempty"`  // the episodes of one group stay on one side of a split
	Size   int64  `json:"size,omitempty"`   // of File, in bytes
	Tiles  []Tile `json:"tiles,omitempty"`
}

// A Tile is where one camera lies in a view of several.
type Tile struct {
	Camera string `json:"camera"`
	X      int    `json:"x"`
	Y      int    `json:"y"`
	Width  int    `json:"width"`
	Height int    `json:"height"`
}

// A Note is a user's own key of a job, without its #, and its value.
type Note [2]string

// A JobList calls add with each of a source's jobs, in order.
type JobList func(add func(Job) error) error

// planWait is how long a shard waits for another to write their jobs, before it does so itself.
const planWait = 30 * time.Second

// WriteJobs makes a list's jobs the current ones of their source. Of all the shards and runs
// that have the same jobs, only the first writes them.
func (l Ledger) WriteJobs(source Source, list JobList) error {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	if err := list(func(j Job) error { j.Seed = 0; return encoder.Encode(j) }); err != nil { // a seed may be random; the key covers any other
		return err
	}
	source.Digest = fmt.Sprintf("%.16x", hash.Sum(nil))
	path := l.file("jobs", fmt.Sprintf("%.6x", sha256.Sum256([]byte(source.Path))))
	if l.isLatest(path, source) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), planWait)
	defer cancel()
	_ = os.MkdirAll(l.path(""), 0o777) // writing will say what is wrong
	if unlock, err := lock.Wait(ctx, l.path("locks"), nil); err == nil {
		defer unlock()
	}
	if l.isLatest(path, source) {
		return nil
	}
	outputs := map[string]bool{}
	err := atomicfile.Write(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		if err := encoder.Encode(source); err != nil {
			return err
		}
		return list(func(j Job) error { outputs[j.Output] = true; return encoder.Encode(j) })
	})
	if err == nil {
		l.removeSuperseded(path, outputs)
	}
	return err
}

// sources returns the first line of each file of jobs, by its path.
func (l Ledger) sources() map[string]Source {
	sources := map[string]Source{}
	paths, _ := l.files("jobs")
	for _, path := range paths {
		if s := new(Source); readFirst(path, s) {
			sources[path] = *s
		}
	}
	return sources
}

// isLatest reports whether a file has a source's jobs, and no other source has run since: an output is the latest one's.
func (l Ledger) isLatest(path string, source Source) bool {
	sources := l.sources()
	stored := sources[path]
	for _, other := range sources {
		if other.Time.After(stored.Time) {
			return false
		}
	}
	return stored.Digest == source.Digest && stored.Typed == source.Typed
}

// removeSuperseded removes the jobs of other sources, if all their outputs are among those of the latest.
// A script that writes its list under a new name for each run would otherwise leave a file each time.
func (l Ledger) removeSuperseded(latest string, outputs map[string]bool) {
	sources := l.sources()
	for path, source := range sources {
		if !source.Time.Before(sources[latest].Time) {
			continue
		}
		err := readLines(path, func(line []byte) error {
			var j struct{ Output string } // the first line has none
			if json.Unmarshal(line, &j) != nil || j.Output != "" && !outputs[j.Output] {
				return errEnough
			}
			return nil
		})
		if err == nil {
			os.Remove(path)
		}
	}
}

// A Batch is a source with its jobs.
type Batch struct {
	Source
	Jobs []Job
}

// Batches returns the last batch of each source.
func (l Ledger) Batches() (batches []Batch, err error) {
	paths, err := l.files("jobs")
	for _, path := range paths {
		var b Batch
		first := true
		err := readLines(path, func(line []byte) error {
			if first {
				first = false
				return json.Unmarshal(line, &b.Source)
			}
			b.Jobs = append(b.Jobs, Job{})
			return json.Unmarshal(line, &b.Jobs[len(b.Jobs)-1])
		})
		if wasRemoved(err) {
			continue
		} else if err != nil {
			return nil, usage.Errorf("cannot read %s: %w; delete it, and run its batch again", path, err)
		}
		batches = append(batches, b)
	}
	return batches, err
}
