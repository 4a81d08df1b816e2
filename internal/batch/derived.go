package batch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/batch/episode"
	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/cores"
	"cosmos/internal/video"
)

// derivedFolder lies in the output folder, and keeps the inputs that are made from a data set.
const derivedFolder = ".cosmos-inputs"

// A derived is an input that is made when its first job is due: a video of the pictures in a table, a tiled view, or
// an episode's actions. It then is an ordinary file, which the guard, the record, replay and scoring all read alike.
type derived struct {
	path  string // has a digest of what it is made from
	write func(ctx context.Context, draft *atomicfile.Draft) error

	once sync.Once
	err  error
}

// make publishes the file whole. Two shards may both make one, with the same result.
func (d *derived) make(ctx context.Context) error {
	d.once.Do(func() {
		var draft *atomicfile.Draft
		if draft, d.err = atomicfile.NewFile(d.path, atomicfile.Replace); d.err != nil {
			return
		}
		defer draft.Discard()
		if d.err = d.write(ctx, draft); d.err == nil {
			_, d.err = draft.Publish()
		}
	})
	return d.err
}

// A track is where an episode's frames lie, or those of its control or its mask.
type track struct {
	path       string
	start, end float64
	derived    []*derived // the last of them is path
	fault      error
}

// version tells a file from its earlier and later ones.
func version(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// derivedPath names an input after an id, and after all that its content depends on.
func (f *folderReader) derivedPath(id, ending string, from ...any) string {
	name := fmt.Sprintf("%s-%.6x%s", id, sha256.Sum256(fmt.Appendln(nil, from...)), ending)
	path := episode.Path(f.outputs, derivedFolder+"/"+name)
	if f.DryRun && !exists(path) {
		return episode.Path(f.scratch, name)
	}
	return path
}

func (f *folderReader) ownTrack(e episode.Episode) track {
	file := episode.Path(f.root, e.File)
	switch {
	case e.Err != nil:
		return track{path: file, fault: e.Err}
	case e.Tiles != nil:
		tracks := make([]track, len(e.Tiles))
		for i, tile := range e.Tiles {
			tracks[i] = f.ownTrack(tile.Episode)
		}
		return f.tiledTrack(e, tracks, lerobot.Fine)
	case e.Pictures:
		d := &derived{path: f.derivedPath(e.ID, ".mkv", version(file), e.Set.FPS), write: func(ctx context.Context, draft *atomicfile.Draft) error {
			return f.tables.WritePictures(ctx, e.Set, e.Row, e.Camera, draft.Path())
		}}
		return track{path: d.path, derived: []*derived{d}}
	}
	return track{path: file, start: e.Start, end: e.End}
}

// tiledTrack returns one track that has another in each of an episode's tiles.
func (f *folderReader) tiledTrack(e episode.Episode, tracks []track, quality lerobot.Quality) (t track) {
	selections, from := make([]video.Selection, len(tracks)), []any{e.Set.FPS, e.Row.Length}
	for i, part := range tracks {
		identity := version(part.path)
		if len(part.derived) > 0 {
			identity = filepath.Base(part.path)
		} else if identity == "" {
			part.fault = cmp.Or(part.fault, fmt.Errorf("%s is missing, and the tiled view of %s needs it", part.path, e.Name))
		}
		selections[i] = video.Selection{Path: part.path, Start: part.start, End: part.end, FPS: e.Set.FPS, Resample: true, FromStart: true}
		from = append(from, e.Tiles[i].Camera, e.Tiles[i].Place, identity, part.start, part.end)
		t.derived, t.fault = append(t.derived, part.derived...), cmp.Or(t.fault, part.fault)
	}
	ending := ".mp4"
	if quality == lerobot.Lossless {
		ending = ".mkv"
	}
	t.path = f.derivedPath(e.ID, ending, from...)
	t.derived = append(t.derived, &derived{path: t.path, write: func(ctx context.Context, draft *atomicfile.Draft) error {
		return e.WriteTiled(ctx, draft.Path(), selections, quality)
	}})
	return t
}

// missing returns the job's inputs that are yet to be made, in the order in which they must be.
func (j Job) missing() []*derived {
	in := j.origin.inputs
	if in == nil {
		return nil
	}
	all := slices.Clone(in.derived)
	if in.robot != nil && j.ActionStats == in.robot.stats.path {
		all = append(all, in.robot.stats)
	}
	return slices.DeleteFunc(all, func(d *derived) bool { return exists(d.path) })
}

// prepare makes the inputs that some jobs lack. What fails is the fault of those jobs.
func (p *Plan) prepare(ctx context.Context, jobs []Job) {
	var group errgroup.Group
	group.SetLimit(min(cores.Allowed, 8))
	for i, j := range jobs {
		missing := j.missing()
		if len(missing) == 0 || j.origin.fault != nil {
			continue
		}
		group.Go(func() error {
			origin := *j.origin
			if p.scratch != "" && p.Jobs >= SkimmedFrom {
				if origin.fault = j.skim(missing); origin.fault != nil {
					jobs[i].Settings = origin.inputs.sized(j.Settings)
				}
			}
			for _, d := range missing {
				if origin.fault == nil {
					origin.fault = d.make(ctx)
				}
			}
			jobs[i].origin = &origin
			return nil
		})
	}
	_ = group.Wait()
}

// errSkimmed keeps a new job from the engine, since a large dry run would take hours to make its videos.
var errSkimmed = errors.New("its input has not been made")

// sized gives a job the size and the length that its data set's tables promise.
func (in *inputs) sized(s settings.Settings) settings.Settings {
	if s = s.ForShape(in.size); s.Task != settings.Video2World && !s.Given("num-frames") {
		s.Frames = cmp.Or(in.length, s.Frames)
	}
	return s
}

// skim returns errSkimmed for a new job that lacks a derived video, unless another of its files is missing.
func (j Job) skim(missing []*derived) error {
	if exists(j.Output) || !slices.ContainsFunc(missing, func(d *derived) bool { return video.NamesMovie(d.path) }) {
		return nil
	}
	for _, file := range j.Paths(settings.Input) {
		if !exists(file.Path) && !slices.ContainsFunc(missing, func(d *derived) bool { return d.path == file.Path }) {
			return fmt.Errorf("its %s %s is missing; check the path", file.Key, file.Path)
		}
	}
	return errSkimmed
}

// removeScratch removes the inputs that a dry run has made.
func (p *Plan) removeScratch() {
	if p.scratch != "" {
		os.RemoveAll(p.scratch)
	}
}
