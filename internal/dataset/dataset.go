// Package dataset turns a folder of outputs into a training set: it says which clips are
// the current jobs', has them scored, and lists, shows or exports the chosen ones.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// A Set is a folder's outputs, with the jobs that should have one.
type Set struct {
	Folder string  // as it was typed
	Clips  []*Clip // by name
	// Critic is the one whose scores the clips have, and Critics are all that have given any, the latest first.
	Critic  string
	Critics []string
	// Warnings say what could not be checked.
	Warnings []string

	root    string // the folder's full path
	ledgers []ledger.Ledger
	rejects ledger.Rejects
}

// Options say how to read a folder.
type Options struct {
	Critic    string // by default, the last that was used
	KeepStale bool   // count stale outputs as finished
}

// Open reads a folder and all below it. It decodes nothing and starts no process.
func Open(ctx context.Context, folder string, opt Options) (*Set, error) {
	if !atomicfile.IsFolder(folder) {
		return nil, usage.Errorf("%s is not a folder; give the --output-dir of a batch", folder)
	}
	s := &Set{Folder: folder, root: paths.Real(folder)}
	clips, err := s.walk(ctx)
	if err != nil {
		return nil, err
	}
	governed, err := s.addJobs(clips)
	if err != nil {
		return nil, err
	}
	s.Clips = slices.SortedFunc(maps.Values(clips), func(a, b *Clip) int { return strings.Compare(a.Name, b.Name) })
	inParallel(ctx, s.Clips, readers, func(c *Clip) {
		c.read(s.root)
		c.judge(slices.ContainsFunc(governed, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) }))
		if opt.KeepStale && c.Status == Stale {
			c.Status, c.Why = Finished, ""
		}
	})
	s.placeJobless()
	if err := cmp.Or(ctx.Err(), s.markRejects()); err != nil {
		return nil, err
	}
	s.Clips = slices.DeleteFunc(s.Clips, func(c *Clip) bool { return c.Status == "" })
	if len(s.Clips) == 0 {
		return nil, usage.Errorf("%s holds nothing that cosmos made; give the --output-dir of a batch", folder)
	}
	return s, s.addScores(opt.Critic)
}

// readers is above the number of cores, since each may wait for a network disk.
const readers = 8

// inParallel calls do with each item, starting them in order, until ctx ends.
func inParallel[T any](ctx context.Context, items []T, workers int, do func(T)) {
	var running errgroup.Group
	running.SetLimit(workers)
	for _, item := range items {
		if ctx.Err() == nil {
			running.Go(func() error { do(item); return nil })
		}
	}
	_ = running.Wait()
}

// walk finds the files that may be outputs, and the ledgers in, below and above the folder.
func (s *Set) walk(ctx context.Context) (map[string]*Clip, error) {
	for folder := s.root; folder != filepath.Dir(folder); {
		folder = filepath.Dir(folder)
		if l, ok := ledger.In(folder); ok {
			s.ledgers = append(s.ledgers, l)
		}
	}
	clips := map[string]*Clip{}
	return clips, filepath.WalkDir(s.root, func(path string, entry fs.DirEntry, err error) error {
		name, _ := s.nameOf(path)
		switch {
		case err != nil && path != s.root:
			s.warn("%v; the outputs in it are left out", err)
			return nil
		case err != nil || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		case path == s.root && isExport(path):
			return usage.Errorf("%s is an export; give the --output-dir of the batch that it came from", s.Folder)
		case path == s.root:
			return nil
		case !entry.IsDir():
			if output.HasKnownEnding(name) && !strings.HasPrefix(entry.Name(), ".") {
				clips[name] = &Clip{Name: name}
			}
			return nil
		case entry.Name() == ledger.Name:
			s.ledgers = append(s.ledgers, ledger.Ledger{Folder: filepath.Dir(path)})
		case strings.HasPrefix(entry.Name(), ".") || isExport(path):
		case output.HoldsFrames(path):
			clips[name] = &Clip{Name: name}
		default:
			return nil
		}
		return fs.SkipDir
	})
}

// nameOf returns a full path's name in the set, and whether it lies inside.
func (s *Set) nameOf(path string) (string, bool) {
	return strings.CutPrefix(path, strings.TrimSuffix(s.root, "/")+"/")
}

// Find returns the clip of a name, or nil.
func (s *Set) Find(name string) *Clip {
	if at, found := slices.BinarySearchFunc(s.Clips, name, func(c *Clip, name string) int { return strings.Compare(c.Name, name) }); found {
		return s.Clips[at]
	}
	return nil
}

// Path returns the path of a file in the folder, as the user would type it.
func (s *Set) Path(name string) string { return strings.TrimRight(s.Folder, "/") + "/" + name }

func (s *Set) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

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

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
