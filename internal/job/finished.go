package job

import (
	"cmp"
	"context"
	"errors"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cosmos/internal/atomicfile"
	"cosmos/internal/output"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// Finished reports whether all a job's files stand, made with its settings, from its input, and under
// the guard if there is one. The files are their own record. It is safe for concurrent use.
func (r *Runner) Finished(ctx context.Context, j Job) bool {
	var made settings.File
	var wanted settings.Settings
	for _, path := range []string{j.ContactSheet, j.SaveLatents, j.Output} {
		if path == "" {
			continue
		}
		record, err := Record(path)
		if err == nil {
			made, err = settings.Parse(path, record)
		}
		if wanted = j.Settings; made.Format == 1 {
			wanted = wanted.WithFormat1Defaults()
		}
		if err != nil || !r.sameSettings(wanted, made) {
			return false
		}
	}
	j.Settings = wanted
	return whole(ctx, j) && sameInput(ctx, j, made)
}

func (r *Runner) sameSettings(wanted settings.Settings, made settings.File) bool {
	stored, err := made.Settings()
	if err != nil || r.env.Guard != nil && made.Provenance.Guard != r.env.Guard.Name() {
		return false
	}
	return !slices.ContainsFunc(wanted.Differences(stored), func(key string) bool {
		return key != "image" && key != "video" && (key != "precision" || !r.anyPrecision)
	})
}

// whole reports whether the output has all its frames, which a copy that was cut short lacks.
func whole(ctx context.Context, j Job) bool {
	if !atomicfile.IsFolder(j.Output) {
		return hasFrames(ctx, j.Output, output.FramesKept(j.Output, j.Frames, j.FPS))
	}
	for i := range j.Frames { // the user may keep other pictures there
		if _, err := os.Stat(output.FramePath(j.Output, i)); err != nil {
			return false
		}
	}
	return hasFrames(ctx, output.FramePath(j.Output, j.Frames-1), 1)
}

func hasFrames(ctx context.Context, path string, frames int) bool {
	clip, err := video.Open(ctx, path)
	if err != nil {
		return false
	}
	defer clip.Close()
	indices, err := clip.All()
	if err == nil && !clip.Timed() { // only decoding tells of a picture
		err = clip.Read(ctx, indices[len(indices)-1:], func(int, *image.NRGBA) error { return nil })
	}
	return err == nil && len(indices) == frames
}

func isInput(e settings.Entry) bool { return e.Key == "image" || e.Key == "video" }

// sameInput reports whether the job would continue the frames that it did, wherever they
// are now. An input that has been cleared away undoes nothing, and is known by its path.
func sameInput(ctx context.Context, j Job, made settings.File) bool {
	path, _ := filepath.Abs(cmp.Or(j.Image, j.Video))
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return slices.ContainsFunc(made.Layer, func(e settings.Entry) bool { return isInput(e) && slices.Contains(e.Values, path) })
	}
	input, err := ReadInput(ctx, j.Settings)
	return err == nil && digest(input) == made.Provenance.Input
}
