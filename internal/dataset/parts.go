package dataset

import (
	"context"
	"image"
	"path/filepath"
	"slices"

	"cosmos/internal/job/input"
	"cosmos/internal/job/ledger"
	"cosmos/internal/video"
	"cosmos/internal/video/output"
	"cosmos/internal/video/resize"
)

// A Part is something that a page shows of a clip: the clip itself at index 0, and then its source and its controls.
type Part struct {
	Index int
	File  string // the full path of a picture or a video that shows it; empty if there is none
	// InLedger is false for a reference that only the clip's own record names. Anyone could have written that.
	InLedger bool

	reference input.Reference
}

// The length and the rate at which the source of a job that has no clip is shown.
const unmadeFrames, unmadeFPS = 80, 16

// Parts returns those that a clip has.
func (s *Set) Parts(c *Clip) (parts []Part) {
	var references []input.Reference
	if m := c.made; m != nil {
		path := filepath.Join(s.root, c.Name)
		self := input.Reference{Selection: video.Selection{Path: path, FPS: m.fps, Resample: !video.NamesPicture(path), FromStart: true}}
		parts, references = []Part{{File: output.Poster(path, m.frames), InLedger: true, reference: self}}, m.references
	} else if j := c.job; j != nil && j.File != "" {
		references = []input.Reference{{Selection: video.Selection{Path: j.File, Start: j.Start, End: j.End, FPS: unmadeFPS, Resample: true, FromStart: true}}}
	}
	for i, r := range references {
		part := Part{Index: i + 1, InLedger: c.made != nil && c.isJobsOwn(c.made.stamp) || names(c.job, r.Path) || names(c.sibling, r.Path), reference: r}
		if !r.Computed() && (video.NamesMovie(r.Path) || video.NamesPicture(r.Path)) {
			part.File = r.Path
		}
		parts = append(parts, part)
	}
	return parts
}

func names(j *ledger.Job, file string) bool {
	return j != nil && (j.File == file || slices.ContainsFunc(j.Controls, func(c ledger.Control) bool { return c.File == file }))
}

// Still reports whether the part is one picture.
func (p Part) Still() bool { return video.NamesPicture(p.reference.Path) }

// Stamp changes when the clip's file is replaced.
func (c *Clip) Stamp() string {
	if c.made == nil {
		return ""
	}
	return c.made.stamp
}

const previewSide = 640

// WritePreview writes a part as a small JPEG if it is still, and otherwise as an MP4. It has a frame for each of the clip's, as far as it lasts.
func (s *Set) WritePreview(ctx context.Context, c *Clip, part Part, path string) error {
	frames, fps := unmadeFrames, part.reference.FPS
	if part.Still() {
		frames = 1
	} else if c.made != nil {
		frames = c.made.frames
	}
	w, err := output.Create(ctx, path, output.Options{FPS: fps, Threads: 2})
	if err != nil {
		return err
	}
	defer w.Abort()
	if c.made == nil || part.Index == 0 {
		err = readSmall(ctx, part.reference.Selection, frames, w.Add)
	} else {
		err = s.readReference(ctx, c, part.reference, frames, w.Add)
	}
	if err == nil {
		_, err = w.Commit()
	}
	return err
}

func (s *Set) readReference(ctx context.Context, c *Clip, r input.Reference, frames int, each func(*image.NRGBA) error) error {
	stored, err := s.settingsOf(c)
	if err != nil {
		return err
	}
	indices := make([]int, frames)
	for i := range indices {
		indices[i] = i
	}
	return r.Read(ctx, stored, indices, previewSide, each)
}

// readSmall gives frames even sides, as an MP4 needs.
func readSmall(ctx context.Context, selection video.Selection, frames int, each func(*image.NRGBA) error) error {
	sequence, err := selection.Open(ctx)
	if err != nil {
		return err
	}
	defer sequence.Close()
	return sequence.Read(ctx, sequence.Indices(0, min(frames, sequence.Len())), func(_ int, frame *image.NRGBA) error {
		small := resize.Within(frame, previewSide, previewSide)
		return each(resize.Scale(small, max(small.Rect.Dx()&^1, 2), max(small.Rect.Dy()&^1, 2), resize.Bilinear))
	})
}
