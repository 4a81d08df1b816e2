// Package ledger keeps, in a hidden folder beside a batch's outputs, what those files cannot say themselves:
// which jobs are the current ones, how each ended, and how the clips were scored.
//
// No job depends on it: a batch goes by the outputs' own settings, and writes a deleted ledger again.
// Each file has one writer, so shards on different machines need no lock to share a ledger.
package ledger

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
)

// Name is that of the hidden folder.
const Name = ".cosmos-ledger"

// ExportName is that of the hidden file by which an export is known. It lists what exports wrote to its folder.
const ExportName = ".cosmos-export.json"

// Format is the version of its files, and ends their names.
const Format = 1

// A Ledger is that of one folder. The paths in it are relative to that folder.
type Ledger struct{ Folder string }

// In returns a folder's ledger, and whether anything has been written to it.
func In(folder string) (Ledger, bool) {
	l := Ledger{folder}
	info, err := os.Stat(l.path(""))
	return l, err == nil && info.IsDir()
}

func (l Ledger) path(name string) string { return filepath.Join(l.Folder, Name, name) }

func fileName(kind, id string) string { return fmt.Sprintf("%s-%s.v%d.jsonl", kind, id, Format) }

// files returns the paths of the files of one kind.
func (l Ledger) files(kind string) (paths []string, err error) {
	entries, err := os.ReadDir(l.path(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		var format int
		id, ending, _ := strings.Cut(entry.Name(), ".")
		if _, err := fmt.Sscanf(ending, "v%d.jsonl", &format); err != nil || !strings.HasPrefix(id, kind+"-") {
			continue
		}
		if format > Format {
			return nil, usage.Errorf("%s is in format %d, but this version of cosmos reads format %d; upgrade it", l.path(entry.Name()), format, Format)
		}
		paths = append(paths, l.path(entry.Name()))
	}
	return paths, err
}

// readLines calls each with the lines of a file. A last line with no end is still being written, or was torn by a crash.
func readLines(path string, each func(line []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for r := bufio.NewReaderSize(file, 1<<16); ; {
		line, err := r.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(line); err != nil {
			return err
		}
	}
}

// A Journal is a file that one process adds lines to. It is made at the first, and is safe for concurrent use.
type Journal[T any] struct {
	path string
	mu   sync.Mutex
	file *os.File
}

func newJournal[T any](l Ledger, kind string) *Journal[T] {
	return &Journal[T]{path: l.path(fileName(kind, time.Now().UTC().Format("20060102T150405-")+strings.ToLower(rand.Text()[:8])))}
}

// Add appends an entry in one write, so that a kill leaves all of it or none.
func (j *Journal[T]) Add(entry T) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file == nil {
		if err := os.MkdirAll(filepath.Dir(j.path), 0o777); err != nil {
			return err
		}
		if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
			return err
		}
	}
	_, err = j.file.Write(append(line, '\n'))
	return err
}

// Close closes the file, if there is one.
func (j *Journal[T]) Close() error {
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}

// readJournals calls each with the entries of all the journals of one kind. It passes over a line that a full disk tore.
func readJournals[T any](l Ledger, kind string, each func(T)) error {
	paths, err := l.files(kind)
	for _, path := range paths {
		err = errors.Join(err, readLines(path, func(line []byte) error {
			var entry T
			if json.Unmarshal(line, &entry) == nil {
				each(entry)
			}
			return nil
		}))
	}
	return err
}

// A Result is how a job ended.
type Result struct {
	Output string    `json:"output"`
	Key    string    `json:"key"`    // see [Job]
	Status string    `json:"status"` // one of those below, or else why there is no output, such as "failed"
	Stamp  string    `json:"stamp,omitempty"`
	Error  string    `json:"error,omitempty"`
	Time   time.Time `json:"time"`
}

// The statuses of jobs that need no more work.
const (
	Made = "made" // in this run or an earlier one, as the file with the result's stamp
	Twin = "twin" // another job makes the same clip
)

// NewResults starts this process's journal of results.
func (l Ledger) NewResults() *Journal[Result] { return newJournal[Result](l, "results") }

// Results returns the latest result of each output.
func (l Ledger) Results() (map[string]Result, error) {
	latest := map[string]Result{}
	err := readJournals(l, "results", func(r Result) {
		if !r.Time.Before(latest[r.Output].Time) {
			latest[r.Output] = r
		}
	})
	return latest, err
}

// A Score is a critic's answer about a clip, or with no critic, what the clip's pixels show.
// One with no output only says that the critic is the one in use.
type Score struct {
	Output string    `json:"output,omitempty"`
	Stamp  string    `json:"stamp,omitempty"`
	Critic string    `json:"critic,omitempty"`
	Score  *float64  `json:"score,omitempty"` // nil if the critic failed
	Reason string    `json:"reason,omitempty"`
	Error  string    `json:"error,omitempty"`
	Flags  []string  `json:"flags,omitempty"`
	Pixels string    `json:"pixels,omitempty"` // their digest
	Time   time.Time `json:"time"`
}

// NewScores starts this process's journal of scores.
func (l Ledger) NewScores() *Journal[Score] { return newJournal[Score](l, "scores") }

// Scores calls each with every score that was ever given.
func (l Ledger) Scores(each func(Score)) error { return readJournals(l, "scores", each) }

// Locks opens the table that keeps two processes from making one output at once.
func (l Ledger) Locks() (*lock.Table, error) {
	if err := os.MkdirAll(l.path(""), 0o777); err != nil {
		return nil, err
	}
	return lock.OpenTable(l.path("locks"))
}
