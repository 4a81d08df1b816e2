package server

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"cosmos/internal/job/resume"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
)

// The state folder has a folder for each job, named by its id. That holds the uploads, the saved progress and the
// result. A job exists from when its record is written until that is removed: a folder without one is rubbish.
const (
	recordName   = "job.json"
	recordFormat = 1
)

// A job's statuses.
const (
	queued     = "queued"
	inProgress = "in_progress" // never stored
	completed  = "completed"
	failed     = "failed"
)

// A record is all that is stored of a job.
type record struct {
	Format  int     `json:"format"`
	Model   string  `json:"model"`
	Request request `json:"request,omitzero"` // until the job has ended
	Terms   *terms  `json:"terms,omitempty"`  // likewise; nil in the record of an earlier release
	Clip    clip    `json:"clip"`
	// The digests of any Idempotency-Key, and of the request that came with it.
	KeyDigest     string `json:"key_digest,omitempty"`
	RequestDigest string `json:"request_digest,omitempty"`

	Status   string           `json:"status"`
	Created  time.Time        `json:"created"`
	Ended    time.Time        `json:"ended,omitzero"`
	Error    *problem         `json:"error,omitempty"`
	Warnings []string         `json:"warnings,omitempty"`
	Resumed  *resume.Position `json:"resumed,omitempty"`
}

// A clip describes a job's result.
type clip struct {
	Prompt     string  `json:"prompt"`
	Width      int     `json:"width"`
	Height     int     `json:"height"`
	Frames     int     `json:"frames"`
	FPS        float64 `json:"fps"`
	Seed       int     `json:"seed"`
	Format     string  `json:"format"`
	HasActions bool    `json:"has_actions,omitempty"`
}

func (c clip) fileName() string { return "result." + c.Format }

var isID = regexp.MustCompile(`^video_[0-9a-f]{32}$`).MatchString

// newID returns an id that sorts by its time.
func newID(now time.Time) string {
	var random [8]byte
	rand.Read(random[:])
	return fmt.Sprintf("video_%016x%x", now.UnixNano(), random)
}

// write returns once the record and its folder are on the disk.
func (r record) write(dir string) error {
	r.Format = recordFormat
	err := atomicfile.Write(filepath.Join(dir, recordName), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
	if parent, unopened := os.Open(filepath.Dir(dir)); unopened == nil {
		_ = parent.Sync() // not every file system can
		parent.Close()
	}
	return err
}

// readEntries returns the jobs in a state folder, oldest first, and removes the rubbish.
func readEntries(stateDir string) (entries []*entry, err error) {
	folders, err := os.ReadDir(stateDir)
	if err != nil {
		return nil, err
	}
	for _, folder := range folders {
		if !isID(folder.Name()) {
			continue
		}
		e := &entry{id: folder.Name(), dir: filepath.Join(stateDir, folder.Name()), stored: true}
		text, err := os.ReadFile(filepath.Join(e.dir, recordName))
		if errors.Is(err, fs.ErrNotExist) {
			os.RemoveAll(e.dir)
			continue
		} else if err == nil {
			err = json.Unmarshal(text, &e.record)
		}
		if e.Format > recordFormat {
			return nil, usage.Errorf("the job %s has format %d, but this version of cosmos reads formats up to %d; upgrade it", e.dir, e.Format, recordFormat)
		} else if err != nil {
			return nil, usage.Errorf("the job %s cannot be read: %w; move that folder away", e.dir, err)
		}
		if e.ended() {
			e.bytes = e.tidy()
		} else {
			e.deaths = e.countDeaths()
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// tidy removes what a job that has ended no longer needs, and returns the size of the rest.
func (e *entry) tidy() (bytes int64) {
	files, _ := os.ReadDir(e.dir)
	for _, file := range files {
		if name := file.Name(); name != recordName && name != e.Clip.fileName() && name != predictedActions {
			os.RemoveAll(filepath.Join(e.dir, name))
		} else if info, err := file.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
