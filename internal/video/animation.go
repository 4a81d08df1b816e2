package video

import (
	"bytes"
	"cmp"
	"context"
	"image"
	"image/draw"
	"math"
	"math/big"

	"github.com/disintegration/imaging"
	"github.com/kovidgoyal/imaging/apng"
	"github.com/kovidgoyal/imaging/webp"

	"cosmos/internal/sys/usage"
)

// maxAnimated is the most pixels, in all frames together, of an APNG or WebP file. Their decoders hold every frame.
const maxAnimated = 1 << 29

// An animation is a GIF, APNG or WebP file. Each frame redraws a part of the screen.
type animation struct {
	screen  image.Rectangle
	patch   func(i int) (patch, error)
	display func(image.Image) (*image.NRGBA, error)
}

// A patch is what one frame draws.
type patch struct {
	image.Image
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

// fitsInMemory reports whether all the frames of an animated picture may be decoded at once.
func (m metadata) fitsInMemory() bool {
	return float64(m.Width)*float64(m.Height)*float64(m.FrameCount) <= maxAnimated
}

// isAnimated reports whether a PNG or WebP file is an animation, which may have just one frame.
func (p picture) isAnimated() bool {
	return p.FrameCount > 1 || p.format == formatAPNG || p.format == formatWebP && bytes.Contains(p.data[:min(len(p.data), 64)], []byte("ANIM"))
}

// openAnimated decodes an APNG or WebP file.
func (p picture) openAnimated() (*Clip, error) {
	const microseconds = 1_000_000
	if err := CheckSize(p.name, p.Width, p.Height); err != nil {
		return nil, err
	}
	if !p.fitsInMemory() {
		return nil, usage.Errorf("%s is an animated WebP past the limit of %d megapixels in all; save it as MP4", p.name, maxAnimated/1_000_000)
	}
	decode := decodeAPNG
	if p.format == formatWebP {
		decode = decodeWebP
	}
	patches, seconds, err := decode(p.data)
	if err != nil {
		return nil, p.undecodable(p.format, err)
	}
	if len(patches) == 0 {
		return &Clip{name: p.name, source: stills{p.file}, count: 1}, nil
	}
	delays := make([]int64, len(seconds))
	for i := range delays {
		delays[i] = int64(math.Round(seconds[i] * microseconds))
	}
	a := animation{image.Rect(0, 0, p.Width, p.Height), func(i int) (patch, error) { return patches[i], nil }, p.display}
	clip := a.clip(p.name, delays, microseconds)
	clip.cut = len(patches) < p.FrameCount
	return clip, nil
}

func decodeAPNG(data []byte) (patches []patch, seconds []float64, err error) {
	all, err := apng.DecodeAll(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	for _, f := range all.Frames {
		if !f.IsDefault {
			seconds = append(seconds, f.GetDelay())
			patches = append(patches, patch{
				Image: toNRGBA(f.Image, formatAPNG), at: image.Pt(f.XOffset, f.YOffset), replace: f.BlendOp == apng.BLEND_OP_SOURCE,
				clear: f.DisposeOp == apng.DISPOSE_OP_BACKGROUND, restore: f.DisposeOp == apng.DISPOSE_OP_PREVIOUS,
			})
		}
	}
	return patches, seconds, nil
}

func decodeWebP(data []byte) (patches []patch, seconds []float64, err error) {
	all, err := webp.DecodeAnimated(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	for i, f := range all.Frames {
		seconds = append(seconds, float64(f.Header.FrameDuration)/1000)
		patches = append(patches, patch{
			Image: toNRGBA(f.Frame, formatWebP), at: image.Pt(int(f.Header.FrameX), int(f.Header.FrameY)).Mul(2),
			replace: !f.Header.AlphaBlend, clear: f.Header.DisposalBitSet,
		})
		all.Frames[i].Frame = nil
	}
	return patches, seconds, nil
}
