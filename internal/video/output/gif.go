package output

import (
	"bufio"
	"bytes"
	"compress/lzw"
	"context"
	"encoding/binary"
	"image"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/usage"
	"cosmos/internal/video/output/palette"
)

// The parts of a file, from the GIF89a specification.
const (
	gifSignature = "GIF89a"
	gifLoop      = "\x21\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00" // forever
	gifExtension = 0x21
	gifComment   = 0xfe
	gifControl   = 0xf9
	gifImage     = 0x2c
	gifTrailer   = 0x3b
)

// paletteSample is about how many pixels of a clip its palette is fitted to.
const paletteSample = 1 << 18

// gif spools its frames to the disk, because the palette depends on all of them and
// comes before the first. (image/gif would need them all in memory, and has no comments.)
type gif struct {
	ctx    context.Context
	draft  *atomicfile.Draft
	opt    Options
	spool  *os.File
	size   image.Point
	rgb    []byte
	frames int
}

func openGIF(ctx context.Context, draft *atomicfile.Draft, opt Options) (encoder, error) {
	spool, err := os.Create(draft.Scratch("spool"))
	if err != nil {
		return nil, err
	}
	// Without a name, it takes no space once the program has ended, however it ends.
	_ = os.Remove(spool.Name())
	return &gif{ctx: ctx, draft: draft, opt: opt, spool: spool}, nil
}

func (g *gif) add(frame *image.NRGBA) error {
	g.size = frame.Rect.Size()
	if max(g.size.X, g.size.Y) > math.MaxUint16 {
		return usage.Errorf("a GIF's sides are at most %d, not %dx%d; write a folder of frames", math.MaxUint16, g.size.X, g.size.Y)
	}
	g.rgb = appendRGB(g.rgb[:0], frame)
	g.frames++
	_, err := g.spool.Write(g.rgb)
	return err
}

func (g *gif) close() { g.spool.Close() }

// load reads frame i into g.rgb.
func (g *gif) load(i int) error {
	if err := g.ctx.Err(); err != nil {
		return err
	}
	_, err := g.spool.ReadAt(g.rgb, int64(i)*int64(len(g.rgb)))
	return err
}

// sample takes one pixel at random from each of about [paletteSample] equal runs of the clip.
func (g *gif) sample() ([]palette.Colour, error) {
	pixels := g.size.X * g.size.Y
	run := max(1, pixels*g.frames/paletteSample)
	random := rand.New(rand.NewPCG(0, 0))
	var sample []palette.Colour
	loaded := -1
	for start := 0; start+run <= pixels*g.frames; start += run {
		at := start + random.IntN(run)
		if at/pixels != loaded {
			loaded = at / pixels
			if err := g.load(loaded); err != nil {
				return nil, err
			}
		}
		sample = append(sample, palette.Colour(g.rgb[at%pixels*3:]))
	}
	return sample, nil
}

func (g *gif) finish() error {
	sample, err := g.sample()
	if err != nil {
		return err
	}
	colours := palette.Fit(sample)
	ditherer := palette.NewDitherer(colours)
	indices := make([]byte, g.size.X*g.size.Y)
	return g.draft.Write(func(w io.Writer) error {
		out := g.head(colours)
		for i := range g.frames {
			delay := gifDelay(i, g.opt.FPS)
			if delay == 0 {
				continue
			}
			if err := g.load(i); err != nil {
				return err
			}
			ditherer.Dither(indices, g.rgb, g.size.X)
			out = g.appendFrame(out, indices, delay)
			if _, err := w.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
		_, err := w.Write([]byte{gifTrailer})
		return err
	})
}

// FramesKept returns how many of a clip's frames a file of some name holds. Only a fast GIF leaves any out.
func FramesKept(path string, frames int, fps float64) int {
	if !strings.EqualFold(filepath.Ext(path), ".gif") || frames == 1 {
		return frames
	}
	kept := 0
	for i := range frames {
		kept += min(gifDelay(i, fps), 1)
	}
	return kept
}

// gifDelay is how long frame i shows, in hundredths of a second. Rounding the times
// and not the delays keeps the rate. Browsers play a delay of 1 as 10, so above
// 50 frames a second, delays are 2, and 0 for the frames to leave out.
func gifDelay(i int, fps float64) int {
	start := func(i int) float64 {
		if fps > 50 {
			return 2 * math.Ceil(float64(i)*50/fps)
		}
		return math.Round(float64(i) * 100 / fps)
	}
	return int(min(start(i+1)-start(i), math.MaxUint16))
}

func (g *gif) head(colours palette.Palette) []byte {
	const globalTableOf256 = 0xf7
	out := append(g.appendSize([]byte(gifSignature)), globalTableOf256, 0, 0)
	for _, c := range colours {
		out = append(out, c[:]...)
	}
	out = append(out, make([]byte, 3*(palette.Size-len(colours)))...)
	out = append(out, gifLoop...)
	if text := comment(g.opt.Settings); text != nil {
		out = appendBlocks(append(out, gifExtension, gifComment), text)
	}
	return out
}

func (g *gif) appendFrame(out, indices []byte, delay int) []byte {
	const keepFrame, bits = 1 << 2, 8
	out = append(out, gifExtension, gifControl, 4, keepFrame, byte(delay), byte(delay>>8), 0, 0)
	out = append(g.appendSize(append(out, gifImage, 0, 0, 0, 0)), 0, bits)
	var packed bytes.Buffer
	z := lzw.NewWriter(&packed, lzw.LSB, bits)
	_, _ = z.Write(indices) // a bytes.Buffer takes everything
	_ = z.Close()
	return appendBlocks(out, packed.Bytes())
}

func (g *gif) appendSize(out []byte) []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(out, uint16(g.size.X)), uint16(g.size.Y))
}

// appendBlocks appends data in blocks that each start with their length, and an empty one.
func appendBlocks(out, data []byte) []byte {
	for block := range slices.Chunk(data, math.MaxUint8) {
		out = append(append(out, byte(len(block))), block...)
	}
	return append(out, 0)
}

func readBlocks(r *bufio.Reader) ([]byte, error) {
	var data []byte
	for len(data) <= maxComments {
		length, err := r.ReadByte()
		if err != nil || length == 0 {
			return data, err
		}
		data = append(data, make([]byte, length)...)
		if _, err := io.ReadFull(r, data[len(data)-int(length):]); err != nil {
			return nil, err
		}
	}
	return nil, errLongComments
}

// readGIFComment returns the comment that has our header, if it comes before the first frame.
func readGIFComment(r *bufio.Reader) ([]byte, error) {
	var head [13]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	if flags := head[10]; flags&0x80 != 0 {
		if _, err := r.Discard(3 * (2 << (flags & 7))); err != nil {
			return nil, err
		}
	}
	for {
		var kind [2]byte
		if _, err := io.ReadFull(r, kind[:]); err != nil || kind[0] != gifExtension {
			return nil, err
		}
		data, err := readBlocks(r)
		if err != nil || kind[1] == gifComment && bytes.HasPrefix(data, []byte(headerPrefix)) {
			return data, err
		}
	}
}
