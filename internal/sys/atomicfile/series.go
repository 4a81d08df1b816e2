package atomicfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
)

// A Kind tells the files that a command writes into a folder from the user's own.
type Kind struct {
	Noun  string                 // one such file, as in "a frame"
	Named func(name string) bool // whether a run could write a file of this name
	Ours  func(path string) bool // whether a run did write this file
}

// A Series is the draft of the files that one run puts in a folder. A new folder appears
// whole. In an existing one they replace all of an earlier run's, and nothing else.
type Series struct {
	*Draft
	path   string
	kind   Kind
	policy Policy
}

// NewSeries starts a series for the folder at path. Its errors are usage errors.
func NewSeries(path string, kind Kind, policy Policy) (s *Series, err error) {
	s = &Series{path: path, kind: kind, policy: policy}
	if policy == Number || !IsFolder(path) {
		s.Draft, err = newFolder(path, path, policy)
	} else if _, err = s.earlier(); err == nil {
		// Work inside the folder: its parent may be read-only, or on another disk.
		s.Draft, err = newFolder(path, s.inside("series"), Number)
	}
	return s, err
}

// IsFolder reports whether path is a folder, or a link to one.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// inside is [filepath.Join] without the cleaning, which would misread "link/..".
func (s *Series) inside(name string) string { return strings.TrimRight(s.path, "/") + "/" + name }

// Add makes a file of what write writes. Several may be added at once.
func (s *Series) Add(name string, write func(io.Writer) error) error {
	path := filepath.Join(s.Path(), name)
	if err := s.write(path, write); err != nil {
		return err
	}
	mark(path)
	return s.Explain(flush(path))
}

// Publish puts the files in the folder, and returns the folder's name.
func (s *Series) Publish() (string, error) {
	if s.policy == Number {
		return s.Draft.Publish()
	}
	// The folder may have been made meanwhile, for another output of the same run.
	if !IsFolder(s.path) {
		if path, err := s.Draft.Publish(); err == nil || !IsFolder(s.path) {
			return path, err
		}
	}
	if err := s.merge(); err != nil {
		return "", err
	}
	s.Discard()
	return s.path, nil
}

// merge moves the files into an existing folder. All earlier files go before any new one
// comes, and the first by name goes first and comes last: even after a kill, the folder
// has the files of one run only, and has all of them if it has the first.
func (s *Series) merge() error {
	unlock, err := lock.Wait(context.Background(), s.path, nil) // another run holds it only while it merges
	if err != nil {
		return err
	}
	defer unlock()
	earlier, err := s.earlier()
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(s.Path())
	if err != nil {
		return s.Explain(err)
	}
	if err := moveAside(earlier...); err != nil {
		return err
	}
	for _, path := range earlier {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, entry := range slices.Backward(entries) {
		if err := os.Rename(filepath.Join(s.Path(), entry.Name()), s.inside(entry.Name())); err != nil {
			return err
		}
	}
	return flush(s.path)
}

// earlier lists an earlier run's files by name. It refuses a folder in which something else has such a name.
func (s *Series) earlier() ([]string, error) {
	entries, err := os.ReadDir(s.path)
	if err != nil {
		return nil, usage.Errorf("cannot list the folder %s: %w; choose another", s.path, errors.Unwrap(err))
	}
	var paths []string
	for _, entry := range slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !s.kind.Named(e.Name()) }) {
		path := s.inside(entry.Name())
		if !entry.Type().IsRegular() || !s.kind.Ours(path) {
			return nil, usage.Errorf("%s is not %s that cosmos wrote, and the new files would replace it or mix with it; "+
				"move it or choose another folder", path, s.kind.Noun)
		}
		paths = append(paths, path)
	}
	return paths, nil
}
