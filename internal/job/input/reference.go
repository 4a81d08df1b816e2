package input

import (
	"context"
	"image"
	"slices"

	"cosmos/internal/settings"
	"cosmos/internal/video"
	"cosmos/internal/video/resize"
)

// A Reference is a picture or a clip that a finished output is compared with: its source, or one of its controls.
// The first step of its selection is the moment of the output's first frame.
type Reference struct {
	video.Selection
	Control settings.Control // zero for the source
}

// Computed reports whether the reference is a control that has no file of its own.
func (r Reference) Computed() bool { return r.Control.Kind != "" && r.Control.Path == "" }

// References returns a job's source, if it has one, and then its controls. made is its output's provenance.
func References(s settings.Settings, made settings.Provenance) (all []Reference) {
	switch _, redrawn := s.Source(); {
	case redrawn != "":
		all = append(all, Reference{Selection: track{path: redrawn}.selection(s)})
	case s.Task == settings.Transfer:
	case s.Image != "":
		all = append(all, Reference{Selection: video.Selection{Path: s.Image, FPS: s.FPS, Plain: !s.AsDisplayed}})
	case s.Video != "":
		context := track{path: s.Video}.selection(s)
		if len(made.Times) > 0 {
			context.Start = made.Times[0]
		} else if len(made.Frames) > 0 {
			context.Start = float64(made.Frames[0]) / s.FPS
		}
		all = append(all, Reference{Selection: context})
	}
	for _, c := range s.Controls() {
		all = append(all, Reference{controlOf(s, c).selection(s), c})
	}
	return all
}

// Read calls each with the reference at some of the output's frames, in ascending order, until it ends.
// They show what the model saw, shrunk to sides that are even and at most side long.
func (r Reference) Read(ctx context.Context, s settings.Settings, frames []int, side int, each func(*image.NRGBA) error) error {
	sequence, err := r.Open(ctx)
	if err != nil {
		return err
	}
	defer sequence.Close()
	var indices []int
	for _, frame := range frames {
		if frame < sequence.Len() {
			indices = append(indices, sequence.Indices(frame, 1)...)
		}
	}
	small, scale := s, min(float64(side)/float64(max(s.Width, s.Height)), 1)
	small.Width, small.Height = max(int(scale*float64(s.Width))&^1, 2), max(int(scale*float64(s.Height))&^1, 2)

	switch depth, err := depthScale(ctx, s, r.Control); {
	case err != nil:
		return err
	case depth != nil:
		at := -1
		return readSamples(ctx, sequence, 0, min(s.Frames, sequence.Len()), func(frame *image.Gray16) error {
			at++
			if _, wanted := slices.BinarySearch(frames, at); !wanted {
				return nil
			}
			return each(Fit(depth.Levels(frame), small))
		})
	}
	return sequence.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
		if r.Computed() { // which depends on the size
			return each(resize.Scale(controlOf(s, r.Control).fitted(frame, s), small.Width, small.Height, resize.Bilinear))
		}
		return each(Fit(frame, small))
	})
}
