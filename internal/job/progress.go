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
const progressFormat = "cosmos sampler state 2"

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
	key   cache.Key // of all that the result depends on, which the version of cosmos is not
	key1  cache.Key // the same in format 1
}

func (r *Runner) savedProgress(j Job, input Input) savedProgress {
	weights, stamp1 := r.main.weights, r.main.stamp1
	if j.Task == settings.Text2World {
		weights += r.painter(j.Settings).weights
		stamp1 += r.painter(j.Settings).stamp1
	}
	folder, name := filepath.Split(filepath.Clean(j.Output))
	hash := sha256.Sum256([]byte(name))
	return savedProgress{
		path: fmt.Sprintf("%s.cosmos-%x.state", folder, hash[:12]), cache: r.env.Unfinished,
		key:  r.env.key("", progressFormat, weights, j.Key(), digest(input)),
		key1: r.env.format1Key(j.WithFormat1Defaults(), stamp1, digest(input)),
	}
}

// load returns no progress if it is missing, damaged or of another job.
func (s savedProgress) load() progress {
	var p progress
	if gob.NewDecoder(bytes.NewReader(s.read(s.key))).Decode(&p) == nil {
		return p
	}
	return decodeFormat1(s.read(s.key1))
}

func (s savedProgress) read(key cache.Key) []byte {
	sealed, _ := os.ReadFile(s.path)
	data := key.Unseal(sealed)
	if data == nil && s.cache.Path != "" {
		data = s.cache.Get(key)
	}
	return data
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
			_, err := w.Write(s.key.Seal(data.Bytes()))
			return err
		})
	}
	if err != nil && s.cache.Path != "" {
		err = s.cache.Put(s.key, data.Bytes())
		s.cache.Trim()
	}
	return err
}

func (s savedProgress) remove() {
	os.Remove(s.path)
	if s.cache.Path != "" {
		s.cache.Remove(s.key)
		s.cache.Remove(s.key1)
	}
}
