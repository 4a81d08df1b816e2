package job

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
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

// progressVersions are what a key may hold for the version of cosmos. Progress outlives an upgrade, so it is
// written with the first. The others are the names of the first release, which put its own there.
var progressVersions = []string{"", "ae3070d", "v0.0.0-20261226094945-ae3070d15e44", "(devel)"}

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
	case p.Steps == 0:
		return fmt.Sprintf("after chunk %d", p.Chunks)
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

// finishedChunks leaves out the steps under way, which a failure may have spoilt.
func (p progress) finishedChunks() progress {
	return progress{pipeline.Progress{Chunks: p.Picture.Chunks}, pipeline.Progress{Chunks: p.Clip.Chunks}}
}

// savedProgress has two places. A hidden file beside the output is found by whichever machine gets the
// job next. The cache is bounded, so any number of jobs may fail, and is often on another disk than a full one.
type savedProgress struct {
	path  string
	cache cache.Folder
	keys  []cache.Key // of all that the result depends on, for each of progressVersions
}

func (r *Runner) savedProgress(j Job, input Input) savedProgress {
	stamp := r.main.stamp
	if j.Task == settings.Text2World {
		stamp += r.painter(j.Settings).stamp
	}
	folder, name := filepath.Split(filepath.Clean(j.Output))
	hash := sha256.Sum256([]byte(name))
	record, _ := j.Record(settings.Provenance{Input: digest(input)}) // publishing reports that error
	s := savedProgress{path: fmt.Sprintf("%s.cosmos-%x.state", folder, hash[:12]), cache: r.env.Unfinished}
	for _, version := range progressVersions {
		s.keys = append(s.keys, r.env.key(version, progressFormat, stamp, string(record)))
	}
	return s
}

// load returns no progress if it is missing, damaged or of another job.
func (s savedProgress) load() progress {
	sealed, _ := os.ReadFile(s.path)
	for _, key := range s.keys {
		data := key.Unseal(sealed)
		if data == nil && s.cache.Path != "" {
			data = s.cache.Get(key)
		}
		if p := new(progress); data != nil && gob.NewDecoder(bytes.NewReader(data)).Decode(p) == nil {
			return *p
		}
	}
	return progress{}
}

// store tries beside the output if that is wanted, and then the cache.
func (s savedProgress) store(p progress, beside bool) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(p); err != nil {
		return err
	}
	err := errors.New("there is no cache; set COSMOS_CACHE_DIR")
	if beside {
		err = atomicfile.Write(s.path, func(w io.Writer) error {
			_, err := w.Write(s.keys[0].Seal(data.Bytes()))
			return err
		})
	}
	if err != nil && s.cache.Path != "" {
		err = s.cache.Put(s.keys[0], data.Bytes())
		s.cache.Trim()
	}
	return err
}

func (s savedProgress) remove() {
	os.Remove(s.path)
	for _, key := range s.keys {
		if s.cache.Path != "" {
			s.cache.Remove(key)
		}
	}
}
