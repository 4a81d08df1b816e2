package dataset

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/batch"
	"cosmos/internal/job/ledger"
)

// A placedBatch has only those of its jobs whose outputs lie in the set, under their names there.
type placedBatch struct {
	ledger.Batch
	folder    string // its ledger's
	positions []int  // of those among all its jobs
}

// addJobs gives each output its current job and that job's last result. It returns the beginnings
// of the names that a ledger speaks for; elsewhere, every output counts as finished.
func (s *Set) addJobs(clips map[string]*Clip, rowsOf func(placedBatch) (map[string][]ledger.Note, error)) (batchFolders []string, err error) {
	var batches []placedBatch
	results := make([]ledger.Results, len(s.ledgers))
	var reading errgroup.Group
	reading.SetLimit(readers)
	reading.Go(func() (err error) { batches, err = s.batches(); return err })
	for i, l := range s.ledgers {
		reading.Go(func() (err error) { results[i], err = l.Results(); return err })
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	episodes := map[string]bool{}
	for _, b := range batches {
		prefix, _ := s.nameOf(b.folder + "/")
		if filepath.IsAbs(prefix) { // the ledger lies above the set
			prefix = ""
		}
		batchFolders = append(batchFolders, prefix)

		rows, err := rowsOf(b)
		if errors.Is(err, fs.ErrNotExist) && b.wasMoved(clips, episodes) {
			continue
		} else if err != nil {
			s.warn("%s cannot be read now, so its jobs are taken as they were when it last ran: %v", b.Typed, err)
		}
		for i := range b.Jobs {
			j := &b.Jobs[i]
			if clips[j.Output] == nil {
				clips[j.Output] = &Clip{Name: j.Output}
			}
			if c := clips[j.Output]; c.job == nil {
				notes, still := rows[j.Row]
				c.job, c.edited = j, rows != nil && !still
				c.batch, c.position = batchID{b.folder, b.Path}, b.positions[i]
				if b.Path != "" {
					c.source = filepath.Join(b.folder, b.Path)
				}
				if still {
					j.Notes = notes
				}
			}
			if j.Episode != nil {
				episodes[j.Episode.Name] = true
			}
		}
	}
	s.addResults(clips, results)
	return batchFolders, nil
}

// batches returns those with outputs in the set, the latest first.
func (s *Set) batches() (placed []placedBatch, err error) {
	for _, l := range s.ledgers {
		batches, err := l.Batches()
		if err != nil {
			return nil, err
		}
		full := func(name string) string {
			if name == "" {
				return ""
			}
			return filepath.Join(l.Folder, name)
		}
		for _, b := range batches {
			inside, positions := b.Jobs[:0], []int(nil)
			for position, j := range b.Jobs {
				if name, ok := s.nameOf(filepath.Join(l.Folder, j.Output)); ok {
					j.Output, j.File, j.Actions = name, full(j.File), full(j.Actions)
					for i, c := range j.Controls {
						j.Controls[i].File = full(c.File)
					}
					inside, positions = append(inside, j), append(positions, position)
				}
			}
			b.Jobs = inside
			if len(inside) > 0 {
				placed = append(placed, placedBatch{b, l.Folder, positions})
			}
		}
	}
	slices.SortFunc(placed, func(a, b placedBatch) int { return b.Time.Compare(a.Time) })
	return placed, nil
}

// rowsNow returns the notes of the source's rows as they are now, or nil if it cannot be read again.
func (b placedBatch) rowsNow() (map[string][]ledger.Note, error) {
	if b.Path == "" {
		return nil, nil
	}
	rows, err := batch.Rows(filepath.Join(b.folder, b.Path), b.Typed)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// rowsAsTheyRan only looks whether the source is still there.
func (b placedBatch) rowsAsTheyRan() (map[string][]ledger.Note, error) {
	_, err := os.Stat(filepath.Join(b.folder, b.Path))
	return nil, err
}

// wasMoved reports whether a later batch has taken over from one whose source is gone.
func (b placedBatch) wasMoved(clips map[string]*Clip, episodes map[string]bool) bool {
	return slices.ContainsFunc(b.Jobs, func(j ledger.Job) bool {
		return clips[j.Output] != nil && clips[j.Output].job != nil || j.Episode != nil && episodes[j.Episode.Name]
	})
}

func (s *Set) addResults(clips map[string]*Clip, results []ledger.Results) {
	for i, l := range s.ledgers {
		for output, result := range results[i] {
			name, _ := s.nameOf(filepath.Join(l.Folder, output))
			if c := clips[name]; c != nil && result.Time.After(c.result.Time) {
				c.result = result
			}
		}
	}
}

// placeJobless looks at the outputs that have no job. One that a job continues is an episode, and not a stale clip.
// One whose name begins as an episode's clips do is of that episode, wherever the folder of episodes has moved since.
func (s *Set) placeJobless() {
	inputs, byStem := map[string]bool{}, map[string]*Clip{}
	for _, c := range s.Clips {
		if j := c.job; j != nil {
			inputs[j.File] = true
			if at := strings.LastIndex(c.Name, j.ID); j.Episode != nil && at >= 0 {
				byStem[c.Name[:at]+j.Episode.ID] = c
			}
		}
	}
	for _, c := range s.Clips {
		if c.job == nil && inputs[filepath.Join(s.root, c.Name)] {
			c.Status = ""
		}
		for end := len(c.Name); c.job == nil && c.sibling == nil && end > 0; end = strings.LastIndexAny(c.Name[:end], "-.") {
			if other := byStem[c.Name[:end]]; other != nil {
				c.sibling, c.source = other.job, other.source
			}
		}
	}
}
