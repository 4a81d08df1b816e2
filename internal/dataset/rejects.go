package dataset

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/lock"
)

// markRejects also warns of the lines in the folder's own lists that name no output, and of a second list.
func (s *Set) markRejects() (err error) {
	known := map[string]bool{}
	for _, c := range s.Clips {
		path := filepath.Join(s.root, c.Name)
		if c.Rejected, err = s.rejects.Has(path); err != nil {
			return err
		}
		known[path] = true
	}
	for _, file := range s.rejects.Files {
		name, inside := s.nameOf(file)
		if inside {
			name = s.Path(name)
		}
		if filepath.Base(file) != ledger.RejectsName {
			s.warn("%s counts as well as %s: a clip that either names is left out", name, ledger.RejectsName)
		}
		if filepath.Dir(file) != s.root {
			continue
		}
		lines, _ := ledger.ReadRejects(file) // it has just been read
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return strings.HasPrefix(line, "#") || slices.ContainsFunc(ledger.Readings(s.root, line), func(path string) bool { return known[path] })
		})
		if len(lines) > 0 {
			s.warn("%s has %.200q, which names no output (lines like it: %d); a line is a path relative to that folder", name, lines[0], len(lines))
		}
	}
	return nil
}

// RejectedNow returns the names of the clips that the lists reject as they are now.
// Only the set's own folder is searched for a list that was not there when the set was read.
func (s *Set) RejectedNow() (names []string, err error) {
	var rejects ledger.Rejects
	for _, file := range slices.Concat(s.rejects.Files, ledger.RejectsFiles(s.root)) {
		if err := rejects.Read(file); err != nil {
			return nil, err
		}
	}
	for path := range rejects.Paths() {
		if name, inside := s.nameOf(path); inside && s.Find(name) != nil {
			names = append(names, name)
		}
	}
	return names, nil
}

// Reject adds some clips to the folder's rejected.txt, and takes some others out of every list that names them.
// It returns once that is on the disk. The set itself stays as it was read.
func (s *Set) Reject(ctx context.Context, reject, keep []*Clip) error {
	unlock, err := lock.Wait(ctx, s.root, nil)
	if err != nil {
		return err
	}
	defer unlock()
	var rejects ledger.Rejects
	var added []string
	removed := map[string][]string{}
	for i, c := range slices.Concat(reject, keep) {
		path := filepath.Join(s.root, c.Name)
		lists, err := rejects.By(path)
		if err != nil {
			return err
		}
		if i >= len(reject) {
			for _, list := range lists {
				removed[list] = append(removed[list], path)
			}
		} else if lists == nil {
			added = append(added, c.Name)
		}
	}
	for list, paths := range removed {
		if err := ledger.RemoveRejects(list, paths); err != nil {
			return fmt.Errorf("%s rejects it, and cannot be changed: %w", list, err)
		}
	}
	return ledger.AddRejects(s.root, added)
}
