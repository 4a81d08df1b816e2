package job

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"cosmos/internal/atomicfile"
	"cosmos/internal/cache"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

// progressFormat is part of the key that a file of progress is sealed with. The file is a [progress] as a gob.
const progressFormat = "cosmos sampler state 1"

// progress is the sampling that a job has behind it.
type progress struct {
	Picture pipeline.Progress // text2world's first frame
	Clip    pipeline.Progress
}

// A Position says how many whole chunks, and steps of the next, lie behind a job.
// Both are 0 in text2world's first frame.
type Position struct {
	Chunks int `json:"chunks"`
	Steps  int `json:"steps"`
}

func (p Position) String() string {
	switch {
	case p == Position{}:
		return "in its first frame"
	case p.Chunks == 0:
		return fmt.Sprintf("after step %d", p.Steps)
	}
	return fmt.Sprintf("after chunk %d and %d more steps", p.Chunks, p.Steps)
}

// position returns nil if nothing is done.
func (p progress) position() *Position {
	at := Position{len(p.Clip.Chunks), p.Clip.Sampler.Step}
	if at == (Position{}) && len(p.Picture.Chunks) == 0 && p.Picture.Sampler.Step == 0 {
		return nil
	}
	return &at
}

// savedProgress is a hidden file beside a job's output, where the machine that gets the job next will find it.
type savedProgress struct {
	path string
	key  func() cache.Key // of all that the result depends on
}

func (r *Runner) savedProgress(j Job, input Input) savedProgress {
	stamp := r.main.stamp
	if j.Task == settings.Text2World {
		stamp += r.painter(j.Settings).stamp
	}
	folder, name := filepath.Split(filepath.Clean(j.Output))
	hash := sha256.Sum256([]byte(name))
	return savedProgress{fmt.Sprintf("%s.cosmos-%x.state", folder, hash[:12]), func() cache.Key {
		record, err := j.Record(settings.Provenance{Input: digest(input)})
		return r.env.key(progressFormat, stamp, string(record), err)
	}}
}

// load returns no progress if the file is missing, damaged or of another job.
func (s savedProgress) load() (p progress) {
	sealed, err := os.ReadFile(s.path)
	if err != nil || gob.NewDecoder(bytes.NewReader(s.key().Unseal(sealed))).Decode(&p) != nil {
		return progress{}
	}
	return p
}

func (s savedProgress) store(p progress) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(p); err != nil {
		return err
	}
	return atomicfile.Write(s.path, func(w io.Writer) error {
		_, err := w.Write(s.key().Seal(data.Bytes()))
		return err
	})
}

func (s savedProgress) remove() { os.Remove(s.path) }
