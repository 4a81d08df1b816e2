package input

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"iter"

	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/video/resize"
)

// withMask adds the job's mask, if it has one, to an input that has its source.
func (in Input) withMask(ctx context.Context, s settings.Settings, source header) (Input, error) {
	if s.Mask == "" {
		return in, nil
	}
	mask, err := openMask(ctx, s, source)
	if err != nil {
		return in, err
	}
	h, redraws := sha256.New(), false
	err = mask.scan(ctx, s, func(frame *image.NRGBA) {
		fmt.Fprint(h, frame.Rect.Size())
		hashFrame(h, frame)
		for i := 0; !redraws && i < len(frame.Pix); i += 4 {
			redraws = share(frame.Pix[i:]) > 0
		}
	})
	if err == nil && !redraws {
		err = s.Errorf("mask", "%s is all black, so nothing would be redrawn; paint what should change white, which is 255 and not 1", s.Mask)
	}
	in.mask, in.digests = &mask, h.Sum(in.digests)
	return in, err
}

// ReadKept returns what saved latents need of their job's input, whose digest was recorded: nothing, unless the result takes the source's pixels or size.
func ReadKept(ctx context.Context, s settings.Settings, digest string) (Input, error) {
	if s.Mask == "" && !s.SourceSize {
		return Input{}, nil
	}
	in, err := ReadOne(ctx, s)
	if key, path := s.Source(); err == nil && in.Digest() != digest {
		err = s.Errorf(key, "%s or another input has changed since these latents were made, and the result keeps its pixels or its size; put it back", path)
	}
	return in, err
}

// openMask refuses a mask that does not cover its source. One picture holds for every frame, whatever the times.
func openMask(ctx context.Context, s settings.Settings, source header) (track, error) {
	mask := track{key: "mask", path: s.Mask, fit: func(frame *image.NRGBA, s settings.Settings) *image.NRGBA { return shares(Fit(frame, s)) }}
	whole := s
	whole.VideoStart, whole.VideoEnd, whole.EveryFrame, whole.Resample = 0, 0, true, false
	h, err := mask.header(ctx, whole)
	switch {
	case err != nil:
	case h.frames == 1:
		err = mask.read(ctx, whole, 0, 1, func(frame *image.NRGBA) error {
			h.first, h.isStill, h.rate = frame, true, 0
			return nil
		})
	case s.Task == settings.Txt2Img:
		err = s.Errorf("mask", "%s has %d frames; give one picture", s.Mask, h.frames)
	default:
		mask.offset = s.MaskOffset
		h, err = mask.header(ctx, s)
	}
	if err == nil {
		err = h.checkInStep(s, source)
	}
	if err == nil && !h.isStill && h.frames < s.Frames {
		err = s.Errorf("mask", "%s has %d frames, and the clip has %d; give one for each frame, or one picture for all", s.Mask, h.frames, s.Frames)
	}
	return h.track, err
}

// share returns how much of a pixel is redrawn, from 0 to 255, by the mask's brightest channel there.
// Levels near black and white count as those, since lossy codecs leave noise in them.
func share(pixel []uint8) uint8 {
	const noise = 16
	level := int(max(pixel[0], pixel[1], pixel[2]))
	return uint8(min(max((level-noise)*255/(255-2*noise), 0), 255))
}

// shares returns a mask's frame with the [share] of each pixel in every channel.
func shares(mask *image.NRGBA) *image.NRGBA {
	out := image.NewNRGBA(image.Rectangle{Max: mask.Rect.Size()})
	for y := range out.Rect.Dy() {
		for x := range out.Rect.Dx() {
			level := share(mask.Pix[y*mask.Stride+4*x:])
			copy(out.Pix[y*out.Stride+4*x:], []uint8{level, level, level, 255})
		}
	}
	return out
}

// blend returns the source with the drawn frame laid over it, as far as the mask says. All three are of one size.
func blend(source, drawn, mask *image.NRGBA) *image.NRGBA {
	out := image.NewNRGBA(image.Rectangle{Max: drawn.Rect.Size()})
	for y := range out.Rect.Dy() {
		for x := range out.Rect.Dx() {
			kept, made, to := source.Pix[y*source.Stride+4*x:], drawn.Pix[y*drawn.Stride+4*x:], out.Pix[y*out.Stride+4*x:]
			m := int(share(mask.Pix[y*mask.Stride+4*x:]))
			for c := range 4 {
				to[c] = uint8((int(kept[c])*(255-m) + int(made[c])*m + 127) / 255)
			}
		}
	}
	return out
}

// finish returns what brings decoded frames to the source's size, and puts back the pixels that a mask keeps. It is nil if the job needs neither.
func (in Input) finish(s settings.Settings) pipeline.Finisher {
	if in.source == nil || in.mask == nil && !s.SourceSize {
		return nil
	}
	fit := func(frame *image.NRGBA) *image.NRGBA { return Fit(frame, s) }
	if s.SourceSize {
		fit = func(frame *image.NRGBA) *image.NRGBA {
			return resize.Stretch(frame, in.source.size.X, in.source.size.Y)
		}
	}
	return func(ctx context.Context, from int) (func(*image.NRGBA) (*image.NRGBA, error), func()) {
		if in.mask == nil {
			return func(drawn *image.NRGBA) (*image.NRGBA, error) { return fit(drawn), nil }, func() {}
		}
		n := min(s.Window(), s.Frames-from)
		nextSource, stopSource := iter.Pull2(in.source.frames(ctx, s, from, n))
		nextMask, stopMask := iter.Pull2(in.mask.frames(ctx, s, from, n))
		return func(drawn *image.NRGBA) (*image.NRGBA, error) {
			source, sourceErr, _ := nextSource()
			mask, maskErr, _ := nextMask()
			if err := errors.Join(sourceErr, maskErr); err != nil {
				return nil, err
			}
			return blend(fit(source), fit(drawn), fit(mask)), nil
		}, func() { stopSource(); stopMask() }
	}
}

var errStopped = errors.New("no more frames are wanted")

// frames is [track.read] as a sequence, which ends with the error if there is one.
func (t track) frames(ctx context.Context, s settings.Settings, from, n int) iter.Seq2[*image.NRGBA, error] {
	return func(yield func(*image.NRGBA, error) bool) {
		wanted := true
		err := t.read(ctx, s, from, n, func(frame *image.NRGBA) error {
			if wanted = yield(frame, nil); !wanted {
				return errStopped
			}
			return nil
		})
		if err != nil && wanted {
			yield(nil, err)
		}
	}
}
