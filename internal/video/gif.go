package video

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/gif"
	"io"
	"os"
	"strings"
)

// A gifFrame is where one frame lies in a GIF file.
type gifFrame struct {
	start, end int64
	delay      int64 // hundredths of a second
	disposal   byte
}

// openGIF lists a GIF's frames. gif.DecodeAll would hold them all in memory, so
// they go to the decoder one at a time, each as a file of its own.
func openGIF(ctx context.Context, f file) (*Clip, error) {
	r, err := os.Open(f.path)
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	defer r.Close()
	blocks := &gifBlocks{r: bufio.NewReader(r)}
	screen := blocks.header()
	header := blocks.offset
	var frames []gifFrame
	var delays []int64
	for ctx.Err() == nil && len(frames) <= MaxFrames {
		frame, ok := blocks.frame()
		if !ok {
			break
		}
		if frame.delay < 2 { // Browsers and ffmpeg take this for "unset".
			frame.delay = 0
		}
		frames, delays = append(frames, frame), append(delays, frame.delay)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(frames) == 0:
		return nil, damaged(f.name, "a GIF without one whole frame")
	case len(frames) > MaxFrames:
		return nil, tooLong(f.name)
	}
	decode := func(i int) (patch, error) { return frames[i].decode(f, header) }
	clip := animation{screen, decode, picture{file: f, format: formatGIF}.display}.clip(f.name, delays, 100)
	clip.cut = blocks.err != nil
	return clip, f.checkSize(screen.Dx(), screen.Dy())
}

// decode reads the frame, behind the first header bytes of its file, which hold the global palette.
func (g gifFrame) decode(f file, header int64) (patch, error) {
	r, err := os.Open(f.path)
	if err != nil {
		return patch{}, unreadable(f.name, err)
	}
	defer r.Close()
	img, err := gif.Decode(io.MultiReader(io.NewSectionReader(r, 0, header), io.NewSectionReader(r, g.start, g.end-g.start), strings.NewReader(";")))
	if err != nil {
		return patch{}, f.undecodable(formatGIF, err)
	}
	return patch{img, placement{at: img.Bounds().Min, clear: g.disposal == gif.DisposalBackground, restore: g.disposal == gif.DisposalPrevious}}, nil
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

// frame reads through the next frame, if there is a whole one.
func (g *gifBlocks) frame() (p gifFrame, ok bool) {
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
