package job

import (
	"context"
	"crypto/sha256"
	"fmt"
	"image"

	"cosmos/internal/guard"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// An Init is the picture or the clip that a job starts from instead of pure noise.
// Only its first frame is in memory. The others stay on the disk until their chunk is due.
type Init struct {
	first  *image.NRGBA // at its own size
	length int

	sample []*image.NRGBA // for the guard
	digest []byte
}

// initSelection returns the frames of a job's init. A clip is always taken at the job's frame rate, so that its motion keeps its speed.
func initSelection(s settings.Settings) video.Selection {
	if !s.HasInit() {
		return video.Selection{}
	}
	_, path := s.Init()
	return video.Selection{Path: path, Start: s.VideoStart, End: s.VideoEnd, FPS: s.FPS, Resample: s.InitVideo != "", FromStart: true}
}

// readInit decodes all that the job will use, to find any damage before the work begins.
func readInit(ctx context.Context, s settings.Settings) (*Init, error) {
	key, path := s.Init()
	sequence, err := initSelection(s).Open(ctx)
	if err != nil {
		return nil, err
	}
	defer sequence.Close()
	init := &Init{length: sequence.Len()}
	s = s.ForLength(init.length)
	switch {
	case s.InitImage != "" && init.length > 1:
		return nil, s.Errorf(key, "%s has %d frames; give one picture, or restyle a clip with gen text2world --init-video", path, init.length)
	case s.InitVideo != "" && !rereadable(path):
		return nil, s.Errorf(key, "%s is a stream, but it is read again for each chunk; save it as a file", path)
	case s.Frames > settings.MaxFrames:
		return nil, s.Errorf(key, "%s has %d frames, and the limit is %d; choose a part with --video-start and --video-end", path, init.length, settings.MaxFrames)
	case init.length < s.Frames && s.NeedsLength():
		return nil, s.Errorf(key, "%s has %d frames at %g a second, and a clip needs 5; give a longer one", path, init.length, s.FPS)
	case init.length < s.Frames:
		return nil, s.Errorf(key, "%s has %d frames at %g a second, but --num-frames is %d; lower it, or leave it out", path, init.length, s.FPS, s.Frames)
	}

	var sample guard.Sample
	h := sha256.New()
	err = sequence.Read(ctx, sequence.Indices(0, s.Frames), func(position int, frame *image.NRGBA) error {
		if position == 0 {
			init.first = frame
		}
		sample.Add(frame)
		fmt.Fprint(h, frame.Rect.Size())
		hashFrame(h, frame)
		return nil
	})
	init.sample, init.digest = sample.Frames(), h.Sum(nil)
	return init, err
}

// withInit returns the input with an init. If a clip needs a context and was given none, that is the init's first frame.
func (input Input) withInit(init *Init, s settings.Settings) Input {
	input.Init = init
	if input.Frames == nil {
		input.Shape = init.first.Rect.Size()
		if s.Task == settings.Video2World {
			input.Frames = []*image.NRGBA{Fit(init.first, s.ForShape(input.Shape))}
		}
	}
	return input
}

// Settle returns s with the size and the length that the input gives it.
func (input Input) Settle(s settings.Settings) settings.Settings {
	if input.Init != nil {
		s = s.ForLength(input.Init.length)
	}
	return s.ForShape(input.Shape)
}

// frames returns the init at a job's size, or nil if there is none.
func (init *Init) frames(s settings.Settings) pipeline.Video {
	if init == nil {
		return nil
	}
	return func(ctx context.Context, from, n int) (frames []*image.NRGBA, err error) {
		if from+n == 1 {
			return []*image.NRGBA{Fit(init.first, s)}, nil
		}
		sequence, err := initSelection(s).Open(ctx)
		if err != nil {
			return nil, err
		}
		defer sequence.Close()
		if sequence.Len() != init.length {
			return nil, s.Errorf("init-video", "%s has changed since the job began; run it again", s.InitVideo)
		}
		err = sequence.Read(ctx, sequence.Indices(from, n), func(_ int, frame *image.NRGBA) error {
			frames = append(frames, Fit(frame, s))
			return nil
		})
		return frames, err
	}
}
