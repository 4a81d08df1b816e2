package hub

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/usage"
)

const connections = 4

// A download moves files of one commit from the hub to the cache.
type download struct {
	remote *remote
	cache  cache
	listing
}

// lookUp returns the named files. Nothing of a listing becomes a path but through here.
func (d download) lookUp(ctx context.Context, names []string) ([]file, error) {
	files := make([]file, len(names))
	for i, name := range names {
		f, ok := d.files[name]
		switch {
		case !ok:
			return nil, d.absent(name)
		case !staysInside(name):
			return nil, d.remote.nonsense(fmt.Sprintf("the name %q, which leaves its folder,", name))
		case f.size < 0, f.size > maxFileBytes, f.size > maxIndexBytes && isIndex(name):
			return nil, d.remote.nonsense(fmt.Sprintf("an impossible size of %q", name))
		case !isChecksum(f.checksum):
			// Anyone may list a gated repository, but its checksums may be masked. Asking
			// for the file itself brings the refusal that says why.
			err := d.remote.get(ctx, d.remote.fileAddress(d.commit, f), 0, func(*http.Response, io.Reader) error { return nil })
			return nil, cmp.Or(err, d.remote.nonsense(fmt.Sprintf("no checksum of %q", name)))
		}
		files[i] = f
	}
	return files, nil
}

// absent reports a file that the repository lacks, with the checkpoints that come nearest.
func (d download) absent(name string) error {
	const shown = 8
	advice := "check the id and the revision"
	if weights := slices.DeleteFunc(d.names(), func(name string) bool { return !isWeights(name) }); len(weights) > 0 {
		nearest := usage.Nearest(name, weights)
		weights = slices.Insert(slices.DeleteFunc(weights, func(name string) bool { return name == nearest }), 0, nearest)
		advice = "its checkpoints include " + strings.Trim(fmt.Sprintf("%q", weights[:min(len(weights), shown)]), "[]")
	}
	return usage.Errorf("%s has no %q at revision %q; %s", d.remote.repo, name, d.remote.revision, advice)
}

// fetch puts the named files in the snapshot, in order, once all their blobs are whole.
func (d download) fetch(ctx context.Context, names []string, progress Progress) error {
	files, err := d.lookUp(ctx, names)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f file) bool {
		return sizeOf(filepath.Join(d.cache.snapshot(d.commit), f.name)) == f.size
	})
	if len(files) == 0 {
		return nil
	}

	blobs, missing := map[string]*transfer{}, int64(0)
	for _, f := range files {
		if blobs[f.checksum] == nil && sizeOf(d.cache.blob(f)) != f.size {
			t := newTransfer(d, f, progress)
			blobs[f.checksum], missing = t, missing+f.size-t.reported
		}
	}
	if err := d.cache.prepare(missing); err != nil {
		return err
	}
	if missing > 0 {
		progress.Begin(d.remote.repo, missing)
		defer progress.End()
	}
	if err := runAll(ctx, blobs); err != nil {
		return err
	}
	for _, f := range files {
		if err := d.cache.link(d.commit, f); err != nil {
			return err
		}
	}
	return nil
}

// runAll runs a few transfers at a time. The first failure stops the others.
func runAll(ctx context.Context, transfers map[string]*transfer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var running sync.WaitGroup
	slots := make(chan struct{}, connections)
	for _, t := range transfers {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			if err := t.run(ctx); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
