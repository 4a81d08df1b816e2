package input

import (
	"context"
	"image"
	"image/draw"

	"cosmos/internal/job/control"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// depthScale looks at all of a depth control that the job uses. It returns nil for one that the model can take as it is, and for other kinds.
func depthScale(ctx context.Context, s settings.Settings, c settings.Control) (*control.DepthScale, error) {
	if c.Kind != "depth" || s.DepthValues == "" || s.DepthValues == settings.Levels {
		return nil, nil
	}
	sequence, err := controlOf(s, c).selection(s).Open(ctx)
	if err != nil {
		return nil, err
	}
	defer sequence.Close()
	if s.DepthValues == settings.Auto && !sequence.DeepGrey() {
		return nil, nil
	}
	samples := new(control.DepthHistogram)
	err = readSamples(ctx, sequence, 0, min(s.Frames, sequence.Len()), func(frame *image.Gray16) error {
		samples.Add(frame)
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case s.DepthValues == settings.Inverse:
		return samples.Inverse(), nil
	case s.DepthValues == settings.Auto && samples.FillsRange():
		return nil, s.Errorf("control", "%s fills the range of its bits, so it may have been normalised; "+
			"add --depth-values distance if larger values are farther, inverse if they are nearer, or levels to take them as they are", c.Path)
	}
	return samples.Distance(), nil
}

// readSamples reads grey frames at their full depth.
func readSamples(ctx context.Context, sequence *video.Sequence, from, n int, each func(*image.Gray16) error) error {
	indices := sequence.Indices(from, n)
	if sequence.DeepGrey() {
		return sequence.ReadGrey(ctx, indices, func(_ int, frame *image.Gray16) error { return each(frame) })
	}
	return sequence.Read(ctx, indices, func(_ int, frame *image.NRGBA) error {
		grey := image.NewGray16(frame.Rect)
		draw.Draw(grey, grey.Rect, frame, frame.Rect.Min, draw.Src)
		return each(grey)
	})
}
