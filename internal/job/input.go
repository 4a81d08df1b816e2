package job

import (
	"cmp"
	"context"
	"image"

	"cosmos/internal/resize"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// ReadInput returns the frames that a video2world job continues, at the job's size. Other tasks have none.
func ReadInput(ctx context.Context, s settings.Settings) ([]*image.NRGBA, error) {
	if s.Task != settings.Video2World {
		return nil, nil
	}
	var fps float64
	if s.Resample {
		fps = s.FPS
	}
	var frames []*image.NRGBA
	err := video.Tail(ctx, cmp.Or(s.Image, s.Video), s.InputFrames(), fps, func(frame *image.NRGBA) error {
		frames = append(frames, fit(frame, s))
		return nil
	})
	if n := len(frames); err == nil && n < s.InputFrames() {
		return nil, s.Errorf("video", "%s has %d of the %d frames that the context needs; give a longer one, or --cond-frames %d",
			s.Video, n, s.CondFrames, n-(n-1)%4)
	}
	return frames, err
}

func fit(frame *image.NRGBA, s settings.Settings) *image.NRGBA {
	if s.Fit == settings.Crop {
		return resize.Crop(frame, s.Width, s.Height)
	}
	return resize.Stretch(frame, s.Width, s.Height)
}
