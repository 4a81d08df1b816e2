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

	"cosmos/internal/sys/usage"
)

// A download moves files of one commit from the hub to the cache.
type download struct {
	remote *remote
	cache  cache
	listing
	wanted []file
	update bool
}

// choose lists the revision, picks the wanted files, and checks that the hub will give them.
func (d *download) choose(ctx context.Context, want Selection) (err error) {
	if d.listing, err = d.remote.list(ctx); err != nil {
		return err
	}
	if d.wanted, err = d.lookUp(ctx, want(d.names())); err != nil {
		return err
	}
	// An index may be here without its shards.
	return d.tryGate(ctx, slices.DeleteFunc(slices.Clone(d.wanted), func(f file) bool { return d.has(f) && !isIndex(f.name) }))
}

// addShards fetches the wanted indexes, unannounced, and adds the shards that they name.
func (d *download) addShards(ctx context.Context) error {
	if err := findMissing([]*download{d.only(isIndex)}).fetch(ctx, noProgress{}); err != nil {
		return err
	}
	var names []string
	for _, f := range d.wanted {
		names = append(names, f.name)
	}
	names, err := withShards(d.cache.snapshot(d.commit), names)
	if err == nil {
		d.wanted, err = d.lookUp(ctx, names)
	}
	return err
}

// only returns the download of some of the wanted files.
func (d *download) only(keep func(name string) bool) *download {
	part := *d
	part.wanted = slices.DeleteFunc(slices.Clone(d.wanted), func(f file) bool { return !keep(f.name) })
	return &part
}

// has reports whether the snapshot has a file. One of another size may be the user's edit, so only an update looks at that.
func (d *download) has(f file) bool {
	size := sizeOf(filepath.Join(d.cache.snapshot(d.commit), f.name))
	return size == f.size || size >= 0 && !d.update
}

// missing returns the wanted files that the snapshot lacks.
func (d *download) missing() []file { return slices.DeleteFunc(slices.Clone(d.wanted), d.has) }

// lookUp returns the named files. Nothing of a listing becomes a path but through here.
func (d *download) lookUp(ctx context.Context, names []string) ([]file, error) {
	files := make([]file, len(names))
	for i, name := range names {
		f, ok := d.files[name]
		switch {
		case !ok:
			return nil, d.notInRepo(name)
		case !staysInside(name):
			return nil, d.remote.badAnswer(fmt.Sprintf("the name %q, which leaves its folder,", name))
		case f.size < 0, f.size > maxFileBytes, f.size > maxIndexBytes && isIndex(name):
			return nil, d.remote.badAnswer(fmt.Sprintf("an impossible size of %q", name))
		case !isChecksum(f.checksum):
			// Anyone may list a gated repository, but its checksums may be masked. Asking
			// for the file itself brings the refusal that says why.
			err := d.remote.get(ctx, d.remote.fileAddress(d.commit, f), 0, func(*http.Response, io.Reader) error { return nil })
			return nil, cmp.Or(err, d.remote.badAnswer(fmt.Sprintf("no checksum of %q", name)))
		}
		files[i] = f
	}
	return files, nil
}

// notInRepo reports a file that the repository lacks, with the checkpoints that come nearest.
func (d *download) notInRepo(name string) error {
	const shown = 8
	advice := "check the id and the revision"
	if weights := slices.DeleteFunc(d.names(), func(name string) bool { return !isWeights(name) }); len(weights) > 0 {
		nearest := usage.Nearest(name, weights)
		weights = slices.Insert(slices.DeleteFunc(weights, func(name string) bool { return name == nearest }), 0, nearest)
		advice = "its checkpoints include " + strings.Trim(fmt.Sprintf("%q", weights[:min(len(weights), shown)]), "[]")
	}
	return usage.Errorf("%s has no %q at revision %q; %s", d.remote.repo, name, d.remote.revision, advice)
}
