package video

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"image/gif"
	"io"
	"math/big"
	"os"
	"strings"

	"github.com/disintegration/imaging"
)

// An animation is a GIF file. gif.DecodeAll would hold all its frames in memory, so it
// records where each lies and hands them to the decoder as files of one frame.
type animation struct {
	file
	screen  image.Rectangle
	header  int64 // bytes, with the global palette
	patches []patch
}

// A patch is the part of the screen that one frame redraws.
type patch struct {
	start, end int64 // in the file
	delay      int64 // hundredths of a second
	disposal   byte
}

func openGIF(ctx context.Context, f file) (*Clip, error) {
	r, err := os.Open(f.path)
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	defer r.Close()
	a, blocks := &animation{file: f}, &gifBlocks{r: bufio.NewReader(r)}
	a.screen, a.header = blocks.header(), blocks.offset
	for ctx.Err() == nil && len(a.patches) <= MaxFrames {
		p, ok := blocks.patch()
		if !ok {
			break
		}
		a.patches = append(a.patches, p)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(a.patches) == 0:
		return nil, damaged(f.name, "a GIF without one whole frame")
	case len(a.patches) > MaxFrames:
		return nil, tooLong(f.name)
	}

	clip := &Clip{name: f.name, source: a, count: len(a.patches), tick: big.NewRat(1, 100), cut: blocks.err != nil}
	var now int64
	for _, p := range a.patches {
		clip.ticks = append(clip.ticks, now)
		if p.delay < 2 { // Browsers and ffmpeg take this for "unset".
			p.delay = 10
		}
		now += p.delay
	}
	clip.rate = float64(100*clip.count) / float64(now)
	return clip, CheckSize(f.name, a.screen.Dx(), a.screen.Dy())
}

func (a *animation) read(ctx context.Context, indices []int, each func(*image.NRGBA) error) error {
	r, err := os.Open(a.path)
	if err != nil {
		return unreadable(a.name, err)
	}
	defer r.Close()
	// Starting from white is the same as ending over it, as a pixel is either clear or opaque.
	screen := image.NewRGBA(a.screen)
	draw.Draw(screen, a.screen, image.White, image.Point{}, draw.Src)
	for i, p := range a.patches[:indices[len(indices)-1]+1] {
		if err := ctx.Err(); err != nil {
			return err
		}
		img, err := gif.Decode(io.MultiReader(
			io.NewSectionReader(r, 0, a.header), io.NewSectionReader(r, p.start, p.end-p.start), strings.NewReader(";")))
		if err != nil {
			return damaged(a.name, err)
		}
		var after image.Image // what replaces the patch once it has been shown
		switch p.disposal {
		case gif.DisposalBackground:
			after = image.White
		case gif.DisposalPrevious:
			after = imaging.Crop(screen, img.Bounds())
		}
		draw.Draw(screen, img.Bounds(), img, img.Bounds().Min, draw.Over)
		if i == indices[0] {
			if err := each(imaging.Clone(screen)); err != nil {
				return err
			}
			indices = indices[1:]
		}
		if after != nil {
			draw.Draw(screen, img.Bounds(), after, image.Point{}, draw.Src)
		}
	}
	return nil
}

// gifBlocks walks the blocks of GIF89a. After its first error it reads only zeros.
type gifBlocks struct {
	r      *bufio.Reader
	offset int64
	err    error
	buffer [768]byte
}

func (g *gifBlocks) next(n int) []byte {
	if g.err == nil {
		_, g.err = io.ReadFull(g.r, g.buffer[:n])
	}
	if g.err != nil {
		clear(g.buffer[:n])
	}
	g.offset += int64(n)
	return g.buffer[:n]
}

func (g *gifBlocks) header() image.Rectangle {
	h := g.next(13)
	screen := image.Rect(0, 0, int(binary.LittleEndian.Uint16(h[6:])), int(binary.LittleEndian.Uint16(h[8:])))
	g.skipPalette(h[10])
	return screen
}

// patch reads through the next frame, if there is a whole one.
func (g *gifBlocks) patch() (p patch, ok bool) {
	const extension, graphicControl, descriptor, trailer = 0x21, 0xf9, 0x2c, 0x3b
	p.start = g.offset
	if _, err := g.r.Peek(1); errors.Is(err, io.EOF) {
		return p, false // Some writers leave the trailer out.
	}
	for g.err == nil {
		switch g.next(1)[0] {
		case extension:
			if g.next(1)[0] == graphicControl {
				control := g.next(5)
				p.disposal, p.delay = control[1]>>2&7, int64(binary.LittleEndian.Uint16(control[2:]))
			}
			g.skipData()
		case descriptor:
			g.skipPalette(g.next(9)[8])
			g.next(1) // LZW's code size
			g.skipData()
			p.end = g.offset
			return p, g.err == nil
		case trailer:
			return p, false
		default:
			g.err = errors.New("unknown block")
		}
	}
	return p, false
}

func (g *gifBlocks) skipPalette(flags byte) {
	if flags&0x80 != 0 {
		g.next(3 * 2 << (flags & 7))
	}
}

func (g *gifBlocks) skipData() {
	for n := g.next(1)[0]; n > 0; n = g.next(1)[0] {
		g.next(int(n))
	}
}
