package dataset

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// A scanner lists each folder of a set once, and several at a time.
type scanner struct {
	*Set
	ctx     context.Context
	listing errgroup.Group

	mu    sync.Mutex
	clips map[string]*Clip
}

// scan returns a set that has only the ledgers in, below and above a folder, and the files that may be outputs.
func scan(ctx context.Context, folder string) (*Set, map[string]*Clip, error) {
	switch {
	case !atomicfile.IsFolder(folder):
		return nil, nil, usage.Errorf("%s is not a folder; give the --output-dir of a batch", folder)
	case isExport(folder):
		return nil, nil, usage.Errorf("%s is an export; give the --output-dir of the batch that it came from", folder)
	}
	s := &scanner{Set: &Set{Folder: folder, root: paths.Real(folder)}, ctx: ctx, clips: map[string]*Clip{}}
	for above := s.root; above != filepath.Dir(above); {
		above = filepath.Dir(above)
		if l, ok := ledger.In(above); ok {
			s.ledgers = append(s.ledgers, l)
		}
	}
	s.listing.SetLimit(readers)
	err := cmp.Or(s.list(s.root), s.listing.Wait(), ctx.Err())
	slices.SortFunc(s.ledgers, func(a, b ledger.Ledger) int { return strings.Compare(a.Folder, b.Folder) })
	slices.Sort(s.Warnings)
	return s.Set, s.clips, err
}

// list fails only for the set's own folder.
func (s *scanner) list(folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil && folder == s.root {
		return err
	}
	holdsFrames := folder != s.root && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".png") }) && output.HoldsFrames(folder)
	for _, below := range s.enter(folder, entries, holdsFrames, err) {
		if list := func() error { return s.list(below) }; s.ctx.Err() == nil && !s.listing.TryGo(list) {
			_ = list()
		}
	}
	return nil
}

// enter notes what a folder holds, and returns the folders to list next.
func (s *scanner) enter(folder string, entries []fs.DirEntry, holdsFrames bool, unlisted error) (below []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	add := func(path string) {
		name, _ := s.nameOf(path)
		s.clips[name] = &Clip{Name: name, listed: true}
	}
	switch {
	case unlisted != nil:
		s.warn("%v; the outputs in it are left out", unlisted)
		return nil
	case slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ledger.ExportName }):
		return nil
	case holdsFrames:
		add(folder)
		return nil
	}
	s.rejects.Listed(folder, entries)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ledger.Name && entry.IsDir():
			s.ledgers = append(s.ledgers, ledger.Ledger{Folder: folder})
		case strings.HasPrefix(name, "."):
		case entry.IsDir():
			below = append(below, filepath.Join(folder, name))
		case output.HasKnownEnding(name):
			add(filepath.Join(folder, name))
		}
	}
	return below
}
