package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"cosmos/internal/sys/atomicfile"
)

// A journal's name says whether its writer may still add to it.
const (
	active = "active-"
	closed = "closed-"
)

// A Journal is a file that one process adds lines to. It is made at the first, and is safe for concurrent use.
type Journal[T any] struct {
	ledger   Ledger
	kind, id string
	latest   func([]T) []T // drops the entries that later ones have outdated

	mu sync.Mutex
}

func newJournal[T any](l Ledger, kind string, latest func([]T) []T) *Journal[T] {
	j := &Journal[T]{ledger: l, kind: kind, id: newID(), latest: latest}
	j.compact() // a run that is killed does not get to Close
	return j
}

// Add appends an entry in one write, so that a kill leaves all of it or none. The file is closed
// again at once, since NFS shows other machines what was written only then.
func (j *Journal[T]) Add(entry T) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := os.MkdirAll(j.ledger.path(""), 0o777); err != nil {
		return err
	}
	for path := j.ledger.file(j.kind, active+j.id); ; {
		if err := appendTo(path, append(line, '\n')); err != nil {
			return err
		}
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) { // or else a compaction took it meanwhile
			return err
		}
	}
}

func appendTo(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Close())
}

// Close merges the journal with those of earlier runs.
func (j *Journal[T]) Close() error {
	err := os.Rename(j.ledger.file(j.kind, active+j.id), j.ledger.file(j.kind, closed+j.id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	j.compact()
	return err
}

// compact merges idle journals into one. It claims each by renaming it, so any number of processes may
// compact at once with no lock. Every entry is in some journal at every moment, so a failure loses nothing.
func (j *Journal[T]) compact() {
	var claimed []string
	var entries []T
	for _, path := range j.ledger.worthMerging(j.kind) {
		ours := j.ledger.file(j.kind, closed+newID())
		if os.Rename(path, ours) == nil && readEntries(ours, func(e T) { entries = append(entries, e) }) == nil {
			claimed = append(claimed, ours)
		}
	}
	if len(claimed) == 0 {
		return
	}
	err := atomicfile.Write(j.ledger.file(j.kind, closed+newID()), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		for _, entry := range j.latest(entries) {
			if err := encoder.Encode(entry); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; err == nil && i < len(claimed); i++ {
		os.Remove(claimed[i])
	}
}

// worthMerging returns the idle journals, without each that is twice as large as all the smaller ones together.
// So an entry is rewritten only a few times however many shards end, and outdated entries take less room than the others.
func (l Ledger) worthMerging(kind string) (paths []string) {
	all, _ := l.files(kind)
	sizes, total := map[string]int64{}, int64(0)
	for _, path := range all {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) >= idleAfter(kind, path) {
			paths, sizes[path], total = append(paths, path), info.Size(), total+info.Size()
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	for len(paths) == 1 || len(paths) > 1 && sizes[paths[0]] > 2*(total-sizes[paths[0]]) {
		paths, total = paths[1:], total-sizes[paths[0]]
	}
	return paths
}

// idleAfter is how long a journal must have been left alone before it is merged.
func idleAfter(kind, path string) time.Duration {
	switch id := strings.TrimPrefix(filepath.Base(path), kind+"-"); {
	case strings.HasPrefix(id, closed):
		return -24 * time.Hour // whatever another machine's clock said
	case strings.HasPrefix(id, active):
		return time.Minute // if its writer lives, that starts another
	}
	return 24 * time.Hour // an earlier release's writer keeps its file open, and would not notice
}

// readEntries passes over a line that a full disk tore.
func readEntries[T any](path string, each func(T)) error {
	return readLines(path, func(line []byte) error {
		var entry T
		if json.Unmarshal(line, &entry) == nil {
			each(entry)
		}
		return nil
	})
}

// readJournals calls each with the entries of all the journals of one kind. It looks
// again until it finds no new journal, since a compaction may have moved entries meanwhile.
func readJournals[T any](l Ledger, kind string, each func(T)) error {
	for read := map[string]bool{}; ; {
		paths, err := l.files(kind)
		if paths = slices.DeleteFunc(paths, func(path string) bool { return read[path] }); err != nil || len(paths) == 0 {
			return err
		}
		for _, path := range paths {
			if err := readEntries(path, each); err != nil && !wasRemoved(err) {
				return err
			}
			read[path] = true
		}
	}
}

func wasRemoved(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE)
}
