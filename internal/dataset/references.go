package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"path/filepath"
	"slices"

	"cosmos/internal/dataset/critic"
	"cosmos/internal/job/input"
	"cosmos/internal/job/ledger"
	"cosmos/internal/settings"
	"cosmos/internal/video/output"
)

// isJobsOwn reports whether the ledger says that the clip's current job made the file with a stamp.
func (c *Clip) isJobsOwn(stamp string) bool {
	return c.job != nil && c.result.Key == c.job.Key && c.result.Stamp == stamp
}

// located returns an output's settings with the full path of each input, where that is now.
// The ledger knows this best. For what it lacks, the record's paths are tried from beside the output.
func (c *Clip) located(record settings.File, s settings.Settings, path, stamp string) settings.Settings {
	var known ledger.Job
	if c.isJobsOwn(stamp) {
		known = *c.job
	}
	if known.File == "" || s.HasInit() || s.Task.Steered() {
		s, _ = record.FindBeside(path).Settings() // the record has been read once
	}
	for _, file := range []*string{&s.Video, &s.Image, &s.InitVideo, &s.InitImage} { // the ledger has the first of these
		if *file != "" {
			*file, known.File = fullPath(cmp.Or(known.File, *file)), ""
		}
	}
	controls := s.Controls()
	for i, text := range s.ControlTexts {
		for _, control := range controls {
			if text != control.Kind+"="+control.Path {
				continue
			}
			if at := slices.IndexFunc(known.Controls, func(k ledger.Control) bool { return k.Kind == control.Kind }); at >= 0 {
				control.Path = known.Controls[at].File
			}
			s.ControlTexts[i] = control.Kind + "=" + fullPath(control.Path)
		}
	}
	s.ActionsFile = fullPath(s.ActionsFile)
	return s
}

func fullPath(path string) string {
	if path != "" {
		path, _ = filepath.Abs(path)
	}
	return path
}

// settingsOf reads an output's settings again, since a set does not hold them.
func (s *Set) settingsOf(c *Clip) (settings.Settings, error) {
	path := filepath.Join(s.root, c.Name)
	identity, record, stored, err := readRecord(path)
	if err == nil && identity.Stamp != c.made.stamp {
		err = errors.New("it has been replaced meanwhile")
	}
	if err != nil {
		return stored, err
	}
	return c.located(record, stored, path, identity.Stamp), nil
}

func readRecord(path string) (identity output.Identity, record settings.File, s settings.Settings, err error) {
	identity, err = output.Identify(path)
	if err == nil {
		record, err = settings.Parse(filepath.Base(path), identity.Settings)
	}
	if err == nil {
		s, err = record.Settings()
	}
	return identity, record, s, err
}

// A structure is a reference whose outlines a restyled clip was meant to keep.
type structure struct {
	input.Reference
	side int // at which they are compared
}

// structures returns none unless the clip is restyled. Computed edges stand for the source's own outlines, and a blur for the
// coarse ones. Depth and segments have fewer, and leave the rest to the model. The lines of a wsm control are not meant to be seen at all.
func (c *Clip) structures() (all []structure) {
	if c.made == nil || !c.made.restyled {
		return nil
	}
	source, hasSource := c.made.references[0], c.made.references[0].Control.Kind == ""
	for _, r := range c.made.references {
		switch kind := r.Control.Kind; {
		case kind == "" && len(c.made.references) == 1:
			all = append(all, structure{source, critic.FineSide})
		case kind == "", r.Control.Weight == 0, kind == "wsm" && !hasSource:
		case kind == "wsm", kind == "blur" && r.Computed():
			all = append(all, structure{source, critic.CoarseSide})
		case kind == "blur":
			all = append(all, structure{r, critic.CoarseSide})
		case r.Computed():
			all = append(all, structure{source, critic.FineSide})
		default:
			all = append(all, structure{r, critic.FineSide})
		}
	}
	return all
}

// MissingSource returns the path of a file that a restyled clip would be compared with, if that is gone.
func (c *Clip) MissingSource() string {
	for _, structure := range c.structures() {
		if !exists(structure.Path) {
			return structure.Path
		}
	}
	return ""
}

// awaitsFidelity reports whether a clip has none, and could be given one.
func (c *Clip) awaitsFidelity() bool {
	return c.Fidelity == nil && c.structures() != nil && c.MissingSource() == ""
}

// fidelity is that of the structure which a clip keeps worst.
func (s *Set) fidelity(ctx context.Context, c *Clip) (float64, error) {
	stored, err := s.settingsOf(c)
	if err != nil {
		return 0, err
	}
	clip, err := critic.Outline(ctx, filepath.Join(s.root, c.Name), c.made.frames)
	if err != nil {
		return 0, err
	}
	worst := 1.0
	for _, structure := range c.structures() {
		source, err := readAll(ctx, structure.Reference, stored, clip.Indices, critic.FineSide)
		if err != nil {
			return 0, err
		}
		f := critic.Fidelity{Side: structure.side, Lines: structure.Control.Kind == "edge"}
		for i, frame := range source {
			f.Add(frame, clip.Frames[i])
		}
		worst = min(worst, f.Value())
	}
	return worst, nil
}

// sourceFrames returns what a critic sees beside a sample of a restyled clip: its source, or else its first control.
func (s *Set) sourceFrames(ctx context.Context, c *Clip, sample critic.Sample) ([]*image.NRGBA, error) {
	if !c.made.restyled || !exists(c.made.references[0].Path) {
		return nil, nil
	}
	stored, err := s.settingsOf(c)
	if err != nil {
		return nil, err
	}
	return readAll(ctx, c.made.references[0], stored, sample.Indices, critic.MaxSide)
}

func readAll(ctx context.Context, r input.Reference, s settings.Settings, indices []int, side int) (frames []*image.NRGBA, err error) {
	err = r.Read(ctx, s, indices, side, func(frame *image.NRGBA) error {
		frames = append(frames, frame)
		return nil
	})
	if err == nil && len(frames) < len(indices) {
		err = fmt.Errorf("%s has become shorter than the clip that was made from it; run the batch again", r.Path)
	}
	return frames, err
}
