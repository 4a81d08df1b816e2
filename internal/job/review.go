package job

import (
	"context"
	"errors"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cosmos/internal/guard"
	"cosmos/internal/job/action"
	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video"
	"cosmos/internal/video/output"
)

// An Action is what a batch does with a job.
type Action string

// The actions.
const (
	New  Action = "new"  // none of its files is there
	Skip Action = "skip" // it is finished
	Redo Action = "redo"
	Fail Action = "fail" // it would replace a file that it may not
)

// A Review says how a job stands to the files under its names. The files are their own record.
type Review struct {
	Action Action
	// Differs says why the job is redone. It has the keys of settings, or else one of
	// "weights", "guard", "input" and "files", which means that one is missing or damaged.
	Differs []string
	Err     error // why it fails
	Twinned bool  // it is skipped for its [Job.Twin], and has no files
}

// Review compares a job with the files that an earlier run left. It is safe for concurrent use.
func (r *Runner) Review(ctx context.Context, j Job) Review { return r.criteria(j).review(ctx, j) }

// Finished reports whether a job whose input has been read has all its files.
func (r *Runner) Finished(ctx context.Context, j Job, input Input) bool {
	c := r.criteria(j)
	c.input = &input
	return j.hasFiles() && len(c.differences(ctx, j)) == 0
}

// RanBefore reports whether the output under the job's name has its prompt, its seed and its input.
func (j Job) RanBefore(input Input) bool {
	made, stored, err := readStored(j.Output)
	return err == nil && slices.Equal(stored.Prompts, j.Prompts) && stored.Seed == j.Seed && made.Provenance.Input == digest(input)
}

// Skipped returns the result of a job that was finished already.
func (r *Runner) Skipped(j Job) Result {
	return Result{Output: j.Output, Latents: j.SaveLatents, Actions: j.SaveActions, ContactSheet: j.ContactSheet, Warnings: r.Warnings(j.Settings)}
}

func (r *Runner) criteria(j Job) criteria {
	c := criteria{guard: r.env.Guard, model: r.modelID(j.Settings)}
	if r.anyPrecision {
		c.ignored = []string{"precision"}
	}
	return c
}

// criteria are what a finished job's files must match, besides its settings.
type criteria struct {
	guard   guard.Guard // may be nil
	model   modelID
	ignored []string // keys
	input   *Input   // nil if it has yet to be read
}

func (c criteria) review(ctx context.Context, j Job) Review {
	if !j.hasFiles() {
		return j.unmade()
	}
	differs := c.differences(ctx, j)
	if len(differs) == 0 {
		return Review{Action: Skip}
	}
	if err := j.checkReplacing(); err != nil {
		return Review{Action: Fail, Err: err}
	}
	return Review{Action: Redo, Differs: differs}
}

// unmade is the review of a job that has no files.
func (j Job) unmade() Review {
	if j.Twin != "" {
		return Review{Action: Skip, Twinned: true}
	}
	return Review{Action: New}
}

// hasFiles reports whether anything stands under the job's names.
func (j Job) hasFiles() bool {
	return slices.ContainsFunc(j.Outputs(), func(f File) bool { return len(output.Files(f.Path)) > 0 })
}

func (c criteria) differences(ctx context.Context, j Job) []string {
	incomplete := []string{"files"}
	var first settings.File
	wanted := j.Settings
	for i, f := range j.Outputs() {
		if f.Key == "save-actions" {
			if actions, err := action.Read(f.Path); err != nil || actions.Shape[0] != wanted.Frames-1 {
				return incomplete
			}
			continue
		}
		made, stored, err := readStored(f.Path)
		if err != nil {
			return incomplete
		}
		if cleared(wanted) { // and took its shape and its length with it
			wanted = wanted.ForShape(image.Pt(stored.Width, stored.Height)).ForLength(stored.Frames)
		}
		if wanted.AwaitsRefinement() { // a server never gives the same text twice
			wanted.Refined, wanted.MaxTokens = stored.Refined, max(wanted.MaxTokens, stored.MaxTokens)
		}
		differs := c.compare(wanted, stored, made)
		if len(differs) > 0 && i == 0 && made.DefaultsVersion() < settings.DefaultsVersion {
			now := ModelOf(wanted)
			if wanted = wanted.WithDefaults(made.DefaultsVersion()); ModelOf(wanted) != now {
				c.model = modelID{} // it is that of other files
			}
			differs = c.compare(wanted, stored, made)
		}
		if len(differs) > 0 {
			return differs
		}
		if i == 0 {
			first = made
		} else if made.Provenance.Input != first.Provenance.Input { // a kill came between the two
			return incomplete
		}
	}
	if !whole(ctx, j.Output, wanted) || j.ContactSheet != "" && !hasFrames(ctx, j.ContactSheet, 1) {
		return incomplete
	}
	if !c.sameInput(ctx, wanted, first) {
		return []string{"input"}
	}
	return nil
}

func readStored(path string) (made settings.File, stored settings.Settings, err error) {
	record, err := Record(path)
	if err == nil {
		made, err = settings.Parse(path, record)
	}
	if err == nil {
		stored, err = made.Settings()
	}
	return made, stored, err
}

// weightKeys, like [settings.InputKeys], only say where something is, when a digest says what it is.
var weightKeys = []string{"model", "revision", "transformer", "text-encoder", "vae", "lora", "image-model"}

func (c criteria) compare(wanted, stored settings.Settings, made settings.File) []string {
	p := made.Provenance
	sameWeights := c.model.matches(p)
	keys := slices.DeleteFunc(wanted.Differences(stored), func(key string) bool {
		return slices.Contains(c.ignored, key) || slices.Contains(settings.InputKeys, key) || sameWeights && slices.Contains(weightKeys, key)
	})
	switch {
	case len(keys) > 0:
		return keys
	case c.model != modelID{} && p.Weights != "" && !sameWeights:
		return []string{"weights"}
	case c.guard != nil && (p.Guard != c.guard.Name() || made.Format > 1 && p.GuardArguments != guard.Digest(c.guard)):
		return []string{"guard"}
	}
	return nil
}

// whole reports whether an output has all its frames, which a copy that was cut short lacks.
func whole(ctx context.Context, path string, s settings.Settings) bool {
	if atomicfile.IsFolder(path) {
		return output.HasFrames(path, s.Frames)
	}
	return hasFrames(ctx, path, output.FramesKept(path, s.Frames, s.FPS))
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

// inputPaths returns the full paths of a job's context and its init, if it has them.
func inputPaths(s settings.Settings) (paths []string) {
	for _, path := range []string{s.Image, s.Video, s.InitImage, s.InitVideo} {
		if full, err := filepath.Abs(path); path != "" && err == nil {
			paths = append(paths, full)
		}
	}
	return paths
}

// cleared reports whether the job has an input that is no longer there.
func cleared(s settings.Settings) bool {
	return slices.ContainsFunc(inputPaths(s), func(path string) bool {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// sameInput reports whether the job would start from the frames that it did, wherever they
// are now. An input that has been cleared away undoes nothing, and is known by its path.
func (c criteria) sameInput(ctx context.Context, s settings.Settings, made settings.File) bool {
	if c.input != nil {
		return digest(*c.input) == made.Provenance.Input
	}
	if cleared(s) {
		stored, _ := made.Settings()
		return slices.Equal(inputPaths(s), inputPaths(stored))
	}
	input, err := ReadInput(ctx, s)
	return err == nil && digest(input) == made.Provenance.Input
}
