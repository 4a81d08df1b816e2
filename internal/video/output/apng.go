package output

import (
	"context"
	"encoding/binary"
	"image"
	"math"
	"os"
	"slices"

	"cosmos/internal/sys/atomicfile"
)

// apng writes an animated PNG, which keeps a clip's exact pixels in one file. Reference: PNG, third edition, section 11.3.6.
type apng struct {
	file             *os.File
	opt              Options
	frames, sequence uint32
	rgb, chunks      []byte
}

func openAPNG(_ context.Context, draft *atomicfile.Draft, opt Options) (encoder, error) {
	file, err := os.Create(draft.Path())
	return &apng{file: file, opt: opt}, err
}

func (a *apng) add(frame *image.NRGBA) error {
	size := frame.Rect.Size()
	a.chunks = a.chunks[:0]
	if a.frames == 0 {
		a.chunks = slices.Concat(appendPNGHeader(nil, size), a.animationControl(), settingsChunk(a.opt.Settings))
	}
	// A frame lasts ticks/perSecond seconds, and both have 16 bits.
	ticks := min(max(math.Floor(math.MaxUint16/a.opt.FPS), 1), 1000)
	control, _ := binary.Append(a.nextNumber(), binary.BigEndian, struct {
		Width, Height, X, Y uint32
		Ticks, PerSecond    uint16
		Dispose, Blend      uint8
	}{Width: uint32(size.X), Height: uint32(size.Y), Ticks: uint16(ticks), PerSecond: uint16(min(math.Round(ticks*a.opt.FPS), math.MaxUint16))})
	a.chunks = appendChunk(a.chunks, "fcTL", control)

	d := deflaters.Get().(*deflater)
	defer deflaters.Put(d)
	a.rgb = appendRGB(a.rgb[:0], frame)
	if pixels := d.compress(a.rgb, 3*size.X); a.frames == 0 {
		a.chunks = appendChunk(a.chunks, "IDAT", pixels)
	} else {
		a.chunks = appendChunk(a.chunks, "fdAT", append(a.nextNumber(), pixels...))
	}
	a.frames++
	_, err := a.file.Write(a.chunks)
	return err
}

func (a *apng) nextNumber() []byte {
	a.sequence++
	return binary.BigEndian.AppendUint32(nil, a.sequence-1)
}

// animationControl counts the frames, and asks for them to loop.
func (a *apng) animationControl() []byte {
	return appendChunk(nil, "acTL", append(binary.BigEndian.AppendUint32(nil, a.frames), 0, 0, 0, 0))
}

func (a *apng) finish() error {
	if _, err := a.file.Write(appendChunk(nil, "IEND", nil)); err != nil {
		return err
	}
	if _, err := a.file.WriteAt(a.animationControl(), int64(len(appendPNGHeader(nil, image.Point{})))); err != nil {
		return err
	}
	return a.file.Close()
}

func (a *apng) close() { a.file.Close() }
