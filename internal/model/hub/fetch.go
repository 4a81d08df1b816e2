package hub

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const connections = 4

// missingFiles is what the cache lacks of some downloads.
type missingFiles struct {
	downloads []*download
	transfers []*transfer       // one for each content that is nowhere in the cache
	bytes     int64             // that they have yet to fetch
	contents  map[string]string // by checksum, where that content lies or will lie
}

func findMissing(downloads []*download) missingFiles {
	s := missingFiles{downloads: downloads, contents: map[string]string{}}
	for _, d := range downloads {
		for _, f := range d.missing() {
			if s.contents[f.checksum] == "" {
				s.contents[f.checksum] = d.cache.findContent(f)
			}
			if s.contents[f.checksum] == "" {
				t := newTransfer(d, f)
				s.contents[f.checksum] = d.cache.blob(f)
				s.transfers = append(s.transfers, t)
				s.bytes += f.size - t.reported
			}
		}
	}
	return s
}

// prepare checks that the cache can take what it lacks.
func (s missingFiles) prepare() error {
	for _, d := range s.downloads {
		if len(d.missing()) == 0 {
			continue
		}
		if err := d.cache.prepare(s.bytes); err != nil {
			return err
		}
	}
	return nil
}

// fetch puts the files in their snapshots, in order, once all their blobs are whole.
func (s missingFiles) fetch(ctx context.Context, progress Progress) error {
	if err := s.prepare(); err != nil {
		return err
	}
	if s.bytes > 0 {
		progress.Begin(s.repos(), s.bytes)
		defer progress.End()
	}
	if err := runAll(ctx, s.transfers, progress); err != nil {
		return err
	}
	for _, d := range s.downloads {
		for _, f := range d.wanted {
			if d.has(f) {
				continue
			}
			path, err := d.place(f, s.contents[f.checksum])
			if err != nil {
				return err
			}
			s.contents[f.checksum] = path // the blob itself may have moved there
		}
	}
	return nil
}

// repos names the repositories that bytes come from.
func (s missingFiles) repos() string {
	repos := map[string]bool{}
	for _, t := range s.transfers {
		repos[t.remote.repo] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(repos)), " and ")
}

// runAll runs a few transfers at a time. The first failure stops the others.
func runAll(ctx context.Context, transfers []*transfer, progress Progress) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(connections)
	for _, t := range transfers {
		t.progress = progress
		running.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return t.run(ctx)
		})
	}
	return running.Wait()
}
