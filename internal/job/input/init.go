package input

import (
	"context"
	"crypto/sha256"
	"fmt"
	"image"

	"cosmos/internal/guard"
	"cosmos/internal/settings"
)

// redrawing is the task of a job that starts from a picture or a clip, its init, instead of pure noise. It may have a context too.
type redrawing struct{}

func initOf(s settings.Settings) track {
	key, path := s.Init()
	return track{key: key, path: path}
}

func (redrawing) measure(ctx context.Context, s settings.Settings) (_ settings.Settings, err error) {
	if s, err = (continuing{}).measure(ctx, s); err != nil || isStream(s.InitImage) {
		return s, err
	}
	var h header
	if s.EveryFrame {
		s, h, err = initOf(s).lead(ctx, s)
	} else {
		h, err = initOf(s).header(ctx, s)
	}
	if err != nil {
		return s, err
	}
	if s = s.ForLength(h.frames); contextPath(s) == "" {
		s = s.ForShape(h.size)
	}
	return s, checkInit(s, h.frames)
}

func (redrawing) like(s, stored settings.Settings) settings.Settings {
	if s.EveryFrame {
		s = timedLike(s, stored)
	}
	return s.ForShape(sizeOf(stored)).ForLength(stored.Frames)
}

func checkInit(s settings.Settings, length int) error {
	switch key, path := s.Init(); {
	case s.InitImage != "" && length > 1:
		return s.Errorf(key, "%s has %d frames; give one picture, or restyle a clip with gen text2world --init-video", path, length)
	case s.Frames > settings.MaxFrames:
		return s.Errorf(key, "%s has %d frames, and the limit is %d; choose a part with --video-start and --video-end", path, length, settings.MaxFrames)
	case length >= s.Frames:
		return nil
	case !s.NeedsLength():
		return s.Errorf(key, "%s has %d frames at %g a second, but --num-frames is %d; lower it, or leave it out", path, length, s.FPS, s.Frames)
	case length == 1:
		return s.Errorf(key, "%s has 1 frame at %g a second; give a longer one, or redraw a picture with gen txt2img --init-image", path, s.FPS)
	default:
		return s.Errorf(key, "%s has %d frames at %g a second, and a clip needs 5; give a longer one, or add --every-frame", path, length, s.FPS)
	}
}

func (r redrawing) check(ctx context.Context, s settings.Settings) error {
	if s.Mask != "" {
		_, err := r.read(ctx, []settings.Settings{s})
		return err
	}
	return continuing{}.check(ctx, s)
}

func (redrawing) read(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	inputs, err := continuing{}.read(ctx, jobs)
	if err != nil {
		return nil, err
	}
	init, err := readInit(ctx, jobs[0])
	if err != nil {
		return nil, err
	}
	for i, context := range inputs {
		inputs[i] = init
		switch s := jobs[i]; {
		case context.Frames != nil:
			inputs[i].Frames, inputs[i].Indices, inputs[i].Times, inputs[i].shape = context.Frames, context.Indices, context.Times, context.shape
		case s.Task == settings.Video2World: // which needs a context
			inputs[i].Frames = []*image.NRGBA{Fit(init.source.first, s.ForShape(init.shape))}
		}
	}
	return inputs, nil
}

// readInit opens the init only once, since a picture may come through a pipe.
func readInit(ctx context.Context, s settings.Settings) (in Input, err error) {
	t := initOf(s)
	if isStream(s.InitVideo) {
		return in, t.refuseStream(s)
	}
	sequence, err := t.selection(s).Open(ctx)
	if err != nil {
		return in, err
	}
	defer sequence.Close()
	s = s.ForLength(sequence.Len())
	if err := checkInit(s, sequence.Len()); err != nil {
		return in, err
	}
	var sample guard.Sample
	h := sha256.New()
	err = sequence.Read(ctx, sequence.Indices(0, s.Frames), func(position int, frame *image.NRGBA) error {
		if position == 0 {
			t.first, t.size = frame, frame.Rect.Size()
		}
		sample.Add(frame)
		fmt.Fprint(h, frame.Rect.Size())
		hashFrame(h, frame)
		return nil
	})
	if err != nil {
		return in, err
	}
	in = Input{source: &t, shape: t.size, length: sequence.Len(), sourceSample: sample.Frames(), digests: h.Sum(nil)}
	return in.withMask(ctx, s, header{t, sequence.Len(), sequence.Rate()})
}
