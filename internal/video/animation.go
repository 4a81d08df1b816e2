package video

import (
	"cmp"
	"context"
	"image"
	"image/draw"
	"math/big"

	"github.com/disintegration/imaging"
)

// An animation is a GIF, APNG or WebP file. Each frame redraws a part of the screen.
type animation struct {
	screen  image.Rectangle
	patch   func(i int) (patch, error)
	display func(image.Image) (*image.NRGBA, error)
}

// A patch is what one frame draws.
type patch struct {
	image.Image
	placement
}

// A placement says where and how a frame is drawn.
type placement struct {
	at      image.Point
	replace bool // its clear pixels clear the screen's
	// Once it has been shown, its place is cleared, or restored to what was there, or left alone.
	clear, restore bool
}

// clip returns the animation with each frame's delay, in ticks of which perSecond make a second.
func (a animation) clip(name string, delays []int64, perSecond int64) *Clip {
	clip := &Clip{name: name, source: a, count: len(delays), tick: big.NewRat(1, perSecond)}
	var now int64
	for _, delay := range delays {
		clip.ticks = append(clip.ticks, now)
		now += cmp.Or(delay, perSecond/10) // as in browsers
	}
	clip.rate = float64(perSecond*int64(clip.count)) / float64(now)
	return clip
}

func (a animation) read(ctx context.Context, indices []int, each func(*image.NRGBA) error) error {
	screen := image.NewRGBA(a.screen)
	for i := 0; len(indices) > 0; i++ {
		p, err := a.patch(i)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		place := p.Bounds().Sub(p.Bounds().Min).Add(p.at)
		var after image.Image = image.Transparent
		if p.restore {
			after = imaging.Crop(screen, place)
		}
		op := draw.Over
		if p.replace {
			op = draw.Src
		}
		draw.Draw(screen, place, p.Image, p.Bounds().Min, op)
		if i == indices[0] {
			indices = indices[1:]
			frame, err := a.display(imaging.Clone(screen))
			if err == nil {
				err = each(frame)
			}
			if err != nil {
				return err
			}
		}
		if p.clear || p.restore {
			draw.Draw(screen, place, after, image.Point{}, draw.Src)
		}
	}
	return nil
}

// A split is an APNG or WebP file, taken apart so that only one frame need be decoded at a time.
type split struct {
	screen image.Point
	frames []encodedPatch // none if the file is a still
	cut    bool
}

type encodedPatch struct {
	placement
	microseconds int64
	file         func() []byte
}

// openAnimated lists the frames of an APNG or WebP file. It may turn out to be a still.
func (f file) openAnimated(format format) (*Clip, error) {
	p, err := f.load(format)
	if err != nil {
		return nil, err
	}
	takeApart := splitAPNG
	if format == formatWebP {
		takeApart = splitWebP
	}
	s := takeApart(p.data)
	switch {
	case len(s.frames) == 0:
		return f.still(), nil
	case len(s.frames) > MaxFrames:
		return nil, tooLong(f.name)
	}
	decode := func(i int) (patch, error) {
		img, err := f.decodeAs(format, s.frames[i].file())
		if err != nil {
			return patch{}, f.undecodable(format, err)
		}
		return patch{toNRGBA(img, format), s.frames[i].placement}, nil
	}
	delays := make([]int64, len(s.frames))
	for i, frame := range s.frames {
		delays[i] = frame.microseconds
	}
	clip := animation{image.Rectangle{Max: s.screen}, decode, p.display}.clip(f.name, delays, 1e6)
	clip.cut = s.cut
	return clip, f.checkSize(s.screen.X, s.screen.Y)
}
