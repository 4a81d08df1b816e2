package ledger

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

// A Source is a list, or a folder of episodes. The ledger has the jobs of the last batch that ran on each.
type Source struct {
	Path  string    `json:"path"`  // empty for standard input or a pipe
	Typed string    `json:"typed"` // as on the command line
	Time  time.Time `json:"time"`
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

	Episode *Episode `json:"episode,omitempty"` // nil for a job of a list
	Notes   []Note   `json:"notes,omitempty"`
}

// An Episode is where a job of a folder comes from.
type Episode struct {
	ID     string  `json:"id"` // with which the ids of its jobs begin
	Name   string  `json:"name"`
	File   string  `json:"file"` // inside the source
	Camera string  `json:"camera,omitempty"`
	Start  float64 `json:"start,omitempty"` // seconds into the file
	FPS    float64 `json:"fps,omitempty"`   // of a LeRobot data set
}

// A Note is a user's own key of a job, without its #, and its value.
type Note [2]string

// WriteJobs replaces the jobs of a source with those that list adds.
func (l Ledger) WriteJobs(source Source, list func(add func(Job) error) error) error {
	name := fileName("jobs", fmt.Sprintf("%.6x", sha256.Sum256([]byte(source.Path))))
	return atomicfile.Write(l.path(name), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		if err := encoder.Encode(source); err != nil {
			return err
		}
		return list(func(j Job) error { return encoder.Encode(j) })
	})
}

// A Batch is a source with its jobs.
type Batch struct {
	Source
	Jobs []Job
}

// Batches returns the last batch of each source.
func (l Ledger) Batches() ([]Batch, error) {
	paths, err := l.files("jobs")
	batches := make([]Batch, len(paths))
	for i, path := range paths {
		b := &batches[i]
		err := readLines(path, func(line []byte) error {
			if b.Time.IsZero() {
				return json.Unmarshal(line, &b.Source)
			}
			b.Jobs = append(b.Jobs, Job{})
			return json.Unmarshal(line, &b.Jobs[len(b.Jobs)-1])
		})
		if err != nil {
			return nil, usage.Errorf("cannot read %s: %w; run its batch again", path, err)
		}
	}
	return batches, err
}
