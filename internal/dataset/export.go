package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output"
)

// An Export is a folder that is handed over.
type Export struct {
	Folder     string
	Layout     string
	Validation float64 // the share of the recordings that go to validation/, with the others in train/
	Waiting    func()  // is called, unless it is nil, if another export into the folder must end first
}

func (e Export) path(name string) string { return strings.TrimRight(e.Folder, "/") + "/" + name }

// lock makes the folder, and keeps other exports out of it.
func (e Export) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(e.Folder, 0o777); err != nil {
		return nil, usage.Errorf("cannot make the folder --export %s: %w; choose another", e.Folder, errors.Unwrap(err))
	}
	return lock.Wait(ctx, e.Folder, e.Waiting)
}

// Exported says what an export holds.
type Exported struct {
	Sides   map[string]int // how many clips each lists; without a split, the one side is ""
	Others  int            // clips that are from other folders, or whose originals are gone
	Edited  int            // lines and files that have the user's changes
	Removed int            // clips of an earlier export that are no longer chosen
	Damaged []*Clip        // chosen, and left out
}

// An exporter is one run of [Set.Export].
type exporter struct {
	*Set
	to     Export
	from   string // the ID of the set's folder
	before *inventory
	after  inventory
	files  map[string]exportedFile // all that should be there for this set's clips
	Exported
}

// An exportedFile is a clip, its caption or its actions.
type exportedFile struct {
	digest string
	write  func(io.Writer) error
}

// copiers each hold one clip in memory.
const copiers = 4

// Export verifies some finished clips, and copies them to a folder. It brings an earlier export of the set up to date,
// and keeps the clips of other folders and all that the user has changed. If it cannot, it refuses before it changes anything.
func (s *Set) Export(ctx context.Context, clips []*Clip, e Export) (Exported, error) {
	if len(clips) == 0 {
		return Exported{}, errors.New("no clip was chosen, so nothing is exported")
	}
	for _, c := range clips {
		if err := s.checkLayout(c, e.Layout); err != nil {
			return Exported{}, err
		}
	}
	unlock, err := e.lock(ctx)
	if err != nil {
		return Exported{}, err
	}
	defer unlock()
	x := &exporter{Set: s, to: e, from: ledger.Ledger{Folder: s.root}.Facts().ID, files: map[string]exportedFile{}}
	if x.before, err = e.readInventory(); err != nil {
		return Exported{}, err
	}
	copies := x.verified(ctx, clips)
	if err = ctx.Err(); err == nil {
		err = x.plan(slices.DeleteFunc(slices.Clone(clips), func(c *Clip) bool { return c.Status == job.Damaged }), copies)
	}
	if err == nil {
		err = x.publish(ctx)
	}
	return x.Exported, err
}

// copyOf returns the writer of an output with no local path inside it.
func copyOf(path string) func(io.Writer) error {
	return func(w io.Writer) error { return output.Copy(w, path, settings.PublicRecord) }
}

func digestOf(write func(io.Writer) error) (string, error) {
	hash := sha256.New()
	err := write(hash)
	return fmt.Sprintf("%.16x", hash.Sum(nil)), err
}

// verified returns the copy of each sound clip, and marks the others as damaged.
func (x *exporter) verified(ctx context.Context, clips []*Clip) map[*Clip]*exportedFile {
	exported, copies := map[string]bool{}, map[*Clip]*exportedFile{}
	for _, e := range x.before.Clips {
		for _, digest := range x.before.Digests[e.Files[0]] {
			exported[e.Stamp+digest] = len(e.Files) == 1 || x.before.Layout == NVIDIA && len(e.Files) == 2 // actions may have changed alone
		}
	}
	for _, c := range clips {
		copies[c] = &exportedFile{write: copyOf(x.Path(c.Name))}
	}
	inParallel(ctx, clips, copiers, func(c *Clip) {
		var err error
		if copies[c].digest, err = digestOf(copies[c].write); err == nil && !exported[c.made.stamp+copies[c].digest] {
			err = x.verify(ctx, c)
		}
		if now, _ := output.Identify(x.Path(c.Name)); now.Stamp != c.made.stamp {
			err = errors.New("it was replaced during the export")
		}
		if err != nil {
			c.Status, c.Why = job.Damaged, err.Error()
		}
	})
	x.Damaged = slices.DeleteFunc(slices.Clone(clips), func(c *Clip) bool { return c.Status != job.Damaged })
	return copies
}

// plan works out the entries and the files that the export should have.
func (x *exporter) plan(clips []*Clip, copies map[*Clip]*exportedFile) error {
	earlier, kept, err := x.sortEarlier(clips)
	if err != nil {
		return err
	}
	placed, taken := map[string]string{}, map[string]bool{}
	for _, e := range kept {
		if !e.Unlisted && (x.before.Layout != x.to.Layout || (e.Side == "") != (x.to.Validation == 0)) {
			return usage.Errorf("%s is not from %s, or its original is gone, and it was exported with another --layout or --validation; give the same again, or choose another folder",
				x.to.path(e.Files[0]), x.Folder)
		}
		for _, name := range append(e.Recordings, "") {
			placed[name] = e.Side
		}
		for _, name := range e.Files {
			taken[name] = true
		}
	}
	sides, err := x.sides(clips, x.to.Validation, placed)
	if err != nil {
		return err
	}
	x.after = inventory{Format: 1, Layout: x.to.Layout, Clips: kept, Added: x.before.Added}
	for i, recordings := range x.recordingsOf(clips) {
		c, old := clips[i], earlier[clips[i]]
		if old != nil && old.Unlisted && old.Stamp == c.made.stamp {
			continue
		}
		e := &entry{From: x.from, Name: c.Name, Stamp: c.made.stamp, Input: c.made.inputDigest, Side: sides[i]}
		if e.Side != "" {
			e.Recordings = recordings
		}
		if err := cmp.Or(x.lay(e, c, *copies[c], taken), x.carryEdits(e, old)); err != nil {
			return err
		}
		x.after.Clips = append(x.after.Clips, e)
	}
	slices.SortStableFunc(x.after.Clips, func(a, b *entry) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Files[0], b.Files[0]))
	})
	return nil
}

// lay gives a clip's entry its files and its line.
func (x *exporter) lay(e *entry, c *Clip, clip exportedFile, taken map[string]bool) error {
	add := func(name string, f exportedFile) {
		e.Files, x.files[name], taken[name] = append(e.Files, name), f, true
	}
	holding := func(data []byte) exportedFile { return exportedFile{ledger.Digest(data), writeBytes(data)} }
	name, actions := namesFor(c, x.to.Layout, func(name string) bool { return taken[path.Join(e.Side, name)] })
	add(path.Join(e.Side, name), clip)
	if x.to.Layout == NVIDIA {
		add(captionName(e.Side, name), holding([]byte(c.made.prompt)))
	}
	e.Line = lineOf(c, name, actions, true)
	if actions == "" {
		return nil
	}
	data, err := os.ReadFile(c.described().Actions)
	add(path.Join(e.Side, actions), holding(data))
	return err
}

// manifests returns the lines of each manifest.
func (x *exporter) manifests() map[string][]line {
	listed := slices.DeleteFunc(slices.Clone(x.after.Clips), func(e *entry) bool { return e.Unlisted || e.Line == nil })
	x.alignColumns(listed)
	manifests := map[string][]line{}
	x.Sides = map[string]int{}
	for _, e := range listed {
		manifests[e.manifest()] = append(manifests[e.manifest()], e.Line)
		x.Sides[e.Side]++
		x.Edited += min(len(e.Edited), 1)
	}
	for name, lines := range x.after.Added {
		manifests[name] = append(manifests[name], lines...)
		x.Edited += len(lines)
	}
	return manifests
}

// publish enters what it is about to do in the inventory, so that the next export can finish it after a kill.
// Every file appears whole, and the manifests come last.
func (x *exporter) publish(ctx context.Context) error {
	manifests, final := x.manifests(), map[string][]string{}
	for _, e := range x.after.Clips {
		for _, name := range e.Files {
			final[name] = x.before.Digests[name]
		}
	}
	for name, lines := range manifests {
		if slices.EqualFunc(lines, x.before.found[name], func(a, b line) bool { return a.differences(b) == nil }) {
			final[name] = []string{x.to.standing(name)} // the user's own spelling stays
			continue
		}
		data, err := encodeLines(lines)
		if err != nil {
			return err
		}
		x.files[name] = exportedFile{ledger.Digest(data), writeBytes(data)}
	}
	for name, f := range x.files {
		final[name] = []string{f.digest}
	}
	writes, removals, err := x.changes(ctx, final)
	if err != nil {
		return err
	}

	x.after.Digests = maps.Clone(final)
	for _, name := range slices.Concat(writes, removals) {
		x.after.Digests[name] = slices.Concat(final[name], x.before.Digests[name])
	}
	if err := x.to.writeInventory(&x.after); err != nil {
		return err
	}
	manifestsIn := func(names []string, wanted bool) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return (path.Base(name) == ManifestName) != wanted })
	}
	if x.Edited == 0 { // an export that has no manifest is plainly unfinished
		err = x.to.remove(manifestsIn(slices.Concat(writes, removals), true))
	}
	for _, step := range []func() error{
		func() error { return x.write(ctx, manifestsIn(writes, false)) },
		func() error { return x.to.remove(removals) },
		func() error { return x.write(ctx, manifestsIn(writes, true)) },
	} {
		if err == nil {
			err = step()
		}
	}
	if x.after.Digests = final; err != nil {
		return err
	}
	return x.to.writeInventory(&x.after)
}

// changes returns the files to write and to remove. It refuses if one of them is the user's.
func (x *exporter) changes(ctx context.Context, final map[string][]string) (writes, removals []string, err error) {
	standing := map[string]*string{}
	for name := range x.files {
		standing[name] = new(string)
	}
	for name := range x.before.Digests {
		if _, stays := final[name]; !stays {
			standing[name] = new(string)
		}
	}
	names := slices.Sorted(maps.Keys(standing))
	inParallel(ctx, names, readers, func(name string) { *standing[name] = x.to.standing(name) })
	for _, name := range names {
		f, wanted := x.files[name]
		switch now, written := *standing[name], x.before.Digests[name]; {
		case now == f.digest:
		case wanted && (now == "" || slices.Contains(written, now)):
			writes = append(writes, name)
		case slices.Contains(written, now):
			removals = append(removals, name)
		case slices.Contains(written, f.digest): // the user has corrected it, and its original is as it was
			x.Edited++
		case written == nil:
			return nil, nil, usage.Errorf("%s is not a file that an export wrote, and would be lost; move it, or choose another folder", x.to.path(name))
		default:
			return nil, nil, usage.Errorf("%s has been changed since it was exported, and this export would replace or remove it; move it, or choose another folder", x.to.path(name))
		}
	}
	return writes, removals, ctx.Err()
}

// write publishes files only if they have the bytes that were verified.
func (x *exporter) write(ctx context.Context, names []string) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(copiers)
	for _, name := range names {
		writers.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return atomicfile.Write(x.to.path(name), func(w io.Writer) error {
				f := x.files[name]
				digest, err := digestOf(func(hash io.Writer) error { return f.write(io.MultiWriter(w, hash)) })
				if err == nil && digest != f.digest {
					err = fmt.Errorf("the original of %s was replaced during the export; export again when its batch has ended", x.to.path(name))
				}
				return err
			})
		})
	}
	return writers.Wait()
}
