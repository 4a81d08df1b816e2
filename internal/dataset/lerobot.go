package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// LeRobot is the layout of a LeRobot data set of version 3.
const LeRobot = "lerobot"

// LeRobotOptions say what goes into such an export besides the chosen clips.
type LeRobotOptions struct {
	Originals bool
	Source    string                // the one folder of episodes whose clips are wanted; empty for all
	Progress  func(written, of int) // may be nil
}

func (opt LeRobotOptions) wants(c *Clip) bool {
	return opt.Source == "" || c.source != "" && paths.Real(c.source) == paths.Real(opt.Source)
}

// Episodes says what a LeRobot export holds.
type Episodes struct {
	Sides                      map[string]int // without a split, the one side is ""
	Variants, Originals, Parts int            // the last are variants of less than a whole episode
	Labelled                   bool           // the actions are a model's
	// LeftOut has the names of the other variants, by the reason.
	LeftOut map[string][]string
	Damaged []*Clip
}

// ExportLeRobot writes the chosen variants as a data set, or as two if they are split. It replaces an earlier export of
// the set as a whole, and refuses to if that would lose an episode or a change of the user's.
func (s *Set) ExportLeRobot(ctx context.Context, choice Choice, e Export, opt LeRobotOptions) (done Episodes, err error) {
	done.LeftOut, done.Sides = map[string][]string{}, map[string]int{}
	variants, err := s.chooseVariants(ctx, choice, opt, &done)
	if err != nil {
		return done, err
	}
	if err := e.checkApart(variants); err != nil {
		return done, err
	}
	sides, err := s.splitVariants(variants, e.Validation)
	if err != nil {
		return done, err
	}
	unlock, err := e.lock(ctx)
	if err != nil {
		return done, err
	}
	defer unlock()
	before, err := e.readInventory()
	if err != nil {
		return done, err
	}
	after, id := &inventory{Format: 1, Layout: LeRobot}, ledger.Ledger{Folder: s.root}.Facts().ID
	for _, v := range variants {
		for _, c := range v.clips {
			clip := &entry{From: id, Name: c.Name, Stamp: c.made.stamp, Files: []string{lerobot.InfoPath}}
			if v.item.Set.Folder == "" { // the export has the video that was labelled, and the clip is only a small copy
				clip.Input = c.made.inputDigest
			}
			after.Clips = append(after.Clips, clip)
		}
	}
	if after.Episodes, err = e.checkRecordings(ctx, before, variants); err != nil {
		return done, err
	}
	if err := cmp.Or(s.checkKept(e, before, id, opt), e.checkUnchanged(ctx, before)); err != nil {
		return done, err
	}

	draft, err := atomicfile.NewFile(e.path(".data-set"), atomicfile.Number) // for its hidden folder, which the next export clears after a kill
	if err != nil {
		return done, err
	}
	defer draft.Discard()
	written := 0
	for _, side := range slices.Sorted(maps.Keys(sides)) {
		err := lerobot.Write(ctx, filepath.Join(draft.Path(), side), sides[side], func(n int) {
			if opt.Progress != nil {
				opt.Progress(written+n, len(variants))
			}
		})
		if errors.Is(err, lerobot.ErrUnlike) {
			err = usage.Errorf("%w; export each folder's clips by themselves, with --source FOLDER", err)
		}
		if err != nil {
			return done, draft.Explain(err)
		}
		written, done.Sides[side] = written+len(sides[side]), len(sides[side])
	}
	return done, e.replaceAll(ctx, draft.Path(), before, after)
}

// chooseVariants returns those whose every clip is chosen and sound, with any originals, in the order of their sources.
func (s *Set) chooseVariants(ctx context.Context, choice Choice, opt LeRobotOptions, done *Episodes) ([]*variant, error) {
	best := choice.BestOfSeeds
	choice.BestOfSeeds = false // which could keep each camera from another seed
	chosen, _, err := s.Choose(choice)
	if err != nil {
		return nil, err
	}
	chosen = slices.DeleteFunc(chosen, func(c *Clip) bool { return !opt.wants(c) || best && c.Score == nil })
	inParallel(ctx, chosen, copiers, func(c *Clip) {
		if err := s.verify(ctx, c); err != nil {
			c.Status, c.Why = job.Damaged, err.Error()
		}
	})
	sound := map[*Clip]bool{}
	for _, c := range chosen {
		if sound[c] = c.Status != job.Damaged; !sound[c] {
			done.Damaged = append(done.Damaged, c)
		}
	}

	var variants []*variant
	from := &sources{views: map[string]map[string][]episode.Episode{}, videos: map[string]*lerobot.DataSet{}}
	for _, v := range s.variants() {
		if !opt.wants(v.clips[0]) {
			continue
		}
		if v.chooseLabels(sound); slices.ContainsFunc(v.clips, func(c *Clip) bool { return !sound[c] }) {
			err = unfit("with a clip that is " + v.whyLeftOut())
		} else {
			err = from.describe(ctx, s, v)
		}
		if reason, ok := errors.AsType[unfit](err); ok {
			done.LeftOut[string(reason)] = append(done.LeftOut[string(reason)], v.name)
		} else if err != nil {
			return nil, err
		} else {
			variants = append(variants, v)
		}
	}
	if best {
		variants = bestVariants(variants)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(variants) == 0 && len(done.LeftOut) == 0 && opt.Source != "":
		return nil, usage.Errorf("no clip in %s comes from --source %s; give the folder that a batch ran on", s.Folder, opt.Source)
	case len(variants) == 0:
		return nil, usage.Errorf("no clip in %s can be an episode; restyle a LeRobot data set with --control or --strength, or label videos with --mode inverse", s.Folder)
	}
	done.Variants, done.Labelled = len(variants), variants[0].item.Actions != nil
	for _, v := range variants {
		if v.clips[0].made.frames < v.item.Episode.Length {
			done.Parts++
		}
	}
	if opt.Originals && done.Labelled {
		return nil, usage.Errorf("--originals would mix recorded actions with a model's, which need not mean the same; leave it out")
	} else if opt.Originals {
		variants = append(from.originals(s, variants), variants...)
		done.Originals = len(variants) - done.Variants
	}
	slices.SortStableFunc(variants, func(a, b *variant) int {
		return cmp.Or(strings.Compare(a.item.Set.Folder, b.item.Set.Folder), cmp.Compare(a.item.Episode.Index, b.item.Episode.Index))
	})
	return variants, nil
}

func (v *variant) whyLeftOut() string {
	for _, c := range v.clips {
		if c.Rejected {
			return rejected
		} else if c.Status != job.Finished {
			return string(c.Status)
		}
	}
	return "dropped for its score, its fidelity or its flags"
}

// splitVariants puts an original on the side of its variants.
func (s *Set) splitVariants(variants []*variant, share float64) (map[string][]lerobot.Item, error) {
	clips := make([]*Clip, len(variants))
	for i, v := range variants {
		if v.place != nil {
			clips[i] = &Clip{Name: v.place.Name, made: &facts{}, job: &ledger.Job{Episode: v.place}}
		} else {
			clips[i] = v.clips[0]
		}
	}
	sides, err := s.sides(clips, share, nil)
	items := map[string][]lerobot.Item{}
	for i, side := range sides {
		items[side] = append(items[side], variants[i].item)
	}
	return items, err
}

// checkApart refuses to replace an export that the clips were made from.
func (e Export) checkApart(variants []*variant) error {
	checked, folder := map[*lerobot.DataSet]bool{}, paths.Real(e.Folder)+"/"
	for _, v := range variants {
		if source := v.item.Set; !checked[source] && source.Folder != "" && strings.HasPrefix(paths.Real(source.Folder)+"/", folder) {
			return usage.Errorf("--export %s holds the data set that the clips were made from; choose a new folder", e.Folder)
		}
		checked[v.item.Set] = true
	}
	return nil
}

// checkKept refuses to replace an export with episodes that the set could not give again.
func (s *Set) checkKept(e Export, before *inventory, id string, opt LeRobotOptions) error {
	for _, earlier := range before.Clips {
		switch c := s.Find(earlier.Name); {
		case earlier.From != id || c == nil || !c.HasFile() && !c.Rejected:
			return e.wouldLose("clips that are not in "+s.Folder, earlier.Name)
		case !opt.wants(c):
			return e.wouldLose("another --source", earlier.Name)
		case earlier.Input != "" && !c.Rejected && (c.Status != job.Finished || c.made.inputDigest != earlier.Input):
			return e.wouldLose("videos that have changed or are gone", earlier.Name)
		}
	}
	return nil
}

// checkRecordings returns the [inventory.Episodes] of some variants. It refuses to replace an export whose
// recordings are not in their data sets, since no clip has the actions, and the export may be their last copy.
func (e Export) checkRecordings(ctx context.Context, before *inventory, variants []*variant) (map[string]string, error) {
	var reader lerobot.Reader
	defer reader.Close()
	episodes, missing := map[string]string{}, maps.Clone(before.Episodes)
	var sets []*lerobot.DataSet
	for _, v := range variants {
		if set := v.item.Set; set.Folder != "" {
			digest, err := reader.Digest(set, v.item.Episode)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			episodes[digest], sets = v.item.Origin.Source+"/"+v.item.Episode.Name(), append(sets, set)
			delete(missing, digest)
		}
	}
	for _, set := range slices.Compact(sets) {
		for _, row := range set.Episodes {
			if len(missing) > 0 && ctx.Err() == nil {
				digest, _ := reader.Digest(set, row) // one that cannot be read is missing
				delete(missing, digest)
			}
		}
	}
	if len(missing) > 0 {
		return nil, cmp.Or(ctx.Err(), e.wouldLose("recordings that this export's sources do not have", slices.Min(slices.Collect(maps.Values(missing)))))
	}
	return episodes, nil
}

func (e Export) wouldLose(what, example string) error {
	return usage.Errorf("%s has episodes of %s, such as %s, and they would be lost; choose a new folder", e.Folder, what, example)
}

// checkUnchanged refuses an export whose files the user has changed, or added tables to. LeRobot would read those with ours.
func (e Export) checkUnchanged(ctx context.Context, before *inventory) error {
	for _, pattern := range []string{"data/*/*.parquet", "meta/episodes/*/*.parquet", "*/data/*/*.parquet", "*/meta/episodes/*/*.parquet"} {
		tables, _ := fs.Glob(os.DirFS(e.Folder), pattern)
		for _, name := range tables {
			if before.Digests[name] == nil && name[0] != '.' {
				return e.notOurs(name)
			}
		}
	}
	for _, name := range before.Files {
		if now := e.standing(name); now != "" && !slices.Contains(before.Digests[name], now) {
			return usage.Errorf("%s has been changed since it was exported, and this export would replace it; move it, or choose another folder", e.path(name))
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (e Export) notOurs(name string) error {
	return usage.Errorf("%s is not a file that an export wrote, and would be lost or mixed with ours; move it, or choose another folder", e.path(name))
}

// replaceAll moves the files of a finished draft into the folder. A data set's info.json goes
// first and comes last, so that a kill leaves the old data set, the new one, or none that would load.
func (e Export) replaceAll(ctx context.Context, draft string, before, after *inventory) error {
	final := map[string][]string{}
	err := fs.WalkDir(os.DirFS(draft), ".", func(name string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return cmp.Or(err, ctx.Err())
		} else if before.Digests[name] == nil && exists(e.path(name)) {
			return e.notOurs(name)
		}
		digest, err := ledger.DigestFile(filepath.Join(draft, name))
		final[name] = []string{digest}
		return cmp.Or(err, flush(filepath.Join(draft, name)))
	})
	if err == nil {
		err = e.checkUnchanged(ctx, before) // again, since the draft may have taken hours
	}
	if err != nil {
		return err
	}
	after.Digests = maps.Clone(before.Digests)
	for name, digests := range final {
		after.Digests[name] = slices.Concat(digests, before.Digests[name])
	}
	infoFirst := func(files map[string][]string) []string {
		var infos, others []string
		for name := range files {
			if strings.HasSuffix(name, lerobot.InfoPath) {
				infos = append(infos, name)
			} else {
				others = append(others, name)
			}
		}
		return append(infos, others...)
	}
	if err := e.writeInventory(after); err != nil {
		return err
	} else if err := e.remove(infoFirst(before.Digests)); err != nil {
		return err
	}
	for _, name := range slices.Backward(infoFirst(final)) {
		if err := cmp.Or(os.MkdirAll(e.path(path.Dir(name)), 0o777), os.Rename(filepath.Join(draft, name), e.path(name))); err != nil {
			return fmt.Errorf("publishing the export: %w", err)
		}
	}
	after.Digests = final
	return e.writeInventory(after)
}

// flush writes a file to the disk before it gets its name.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
