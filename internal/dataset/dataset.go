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
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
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

	opt     Options
	root    string // the folder's full path
	ledgers []ledger.Ledger
	rejects ledger.Rejects
}

// Options say how to read a folder.
type Options struct {
	Critic    string // by default, the last that was used
	KeepStale bool   // count stale outputs as finished

	// Environment and Identify find the models that the clips were made with, as far as they are on this machine.
	Environment job.Environment
	Identify    settings.Identifier
}

// Open reads a folder and all below it. It starts no process, except to decode an input that has been written to since its batch ran.
func Open(ctx context.Context, folder string, opt Options) (*Set, error) {
	return (&Set{Folder: folder, opt: opt}).Reopen(ctx)
}

// Reopen returns the folder as it is now. It does not read again the outputs that have not changed.
func (s *Set) Reopen(ctx context.Context) (*Set, error) {
	now, clips, err := scan(ctx, s.Folder)
	if err != nil {
		return nil, err
	}
	now.opt = s.opt
	return now, now.fill(ctx, clips, s)
}

func (s *Set) fill(ctx context.Context, clips map[string]*Clip, earlier *Set) error {
	batchFolders, err := s.addJobs(clips, placedBatch.rowsNow)
	if err != nil {
		return err
	}
	s.Clips = slices.SortedFunc(maps.Values(clips), func(a, b *Clip) int { return strings.Compare(a.Name, b.Name) })
	engine := job.New(s.opt.Environment)
	defer engine.Close()
	examine := func(path string, record settings.File, receipt string) []string {
		return engine.Examine(ctx, path, record, receipt, s.opt.Identify).Differs
	}
	inParallel(ctx, s.Clips, readers, func(c *Clip) {
		c.read(s.root, earlier.Find(c.Name), examine)
		c.judge(slices.ContainsFunc(batchFolders, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) }))
		if s.opt.KeepStale && c.Status == job.Stale {
			c.Status, c.Why = job.Finished, ""
		}
	})
	s.placeJobless()
	if err := cmp.Or(ctx.Err(), s.markRejects()); err != nil {
		return err
	}
	s.Clips = slices.DeleteFunc(s.Clips, func(c *Clip) bool { return c.Status == "" })
	if len(s.Clips) == 0 {
		return usage.Errorf("%s holds nothing that cosmos made; give the --output-dir of a batch", s.Folder)
	}
	return s.addScores(s.opt.Critic)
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

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
