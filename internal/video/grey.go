package video

import (
	"context"
	"image"
	"image/color"
	"os"
	"regexp"

	"cosmos/internal/sys/usage"
)

// A greySource may hold grey of more than 8 bits, as depth maps do.
type greySource interface {
	isDeepGrey() bool
	// packed returns a source whose frames have such a sample's high byte as red and its low byte as green.
	// They can then be turned and reordered like any others.
	packed() source
}

// DeepGrey reports whether the clip is grey with more than 8 bits a sample. In a folder, the first picture decides.
func (c *Clip) DeepGrey() bool {
	source, ok := c.source.(greySource)
	return ok && source.isDeepGrey()
}

// ReadGrey is [Clip.Read] at full depth, for a clip that is [Clip.DeepGrey]. Samples of 16 bits are
// as they were stored, and smaller ones are scaled to that range. No colour profile is applied.
func (c *Clip) ReadGrey(ctx context.Context, indices []int, each func(position int, frame *image.Gray16) error) error {
	if !c.DeepGrey() {
		return notDeepGrey(c.name)
	}
	packed := *c
	packed.source = c.source.(greySource).packed()
	return packed.Read(ctx, indices, func(position int, frame *image.NRGBA) error {
		grey := image.NewGray16(frame.Rect)
		for i := range len(grey.Pix) / 2 {
			copy(grey.Pix[2*i:][:2], frame.Pix[4*i:])
		}
		return each(position, grey)
	})
}

func notDeepGrey(name string) error {
	return usage.Errorf("%s is not grey with more than 8 bits; save every frame as 16-bit grey", name)
}

func pack(grey *image.Gray16) *image.NRGBA {
	frame := image.NewNRGBA(grey.Rect)
	for y := range grey.Rect.Dy() {
		for x := range grey.Rect.Dx() {
			sample := grey.Gray16At(x, y).Y
			frame.SetNRGBA(x, y, color.NRGBA{R: uint8(sample >> 8), G: uint8(sample), A: 255})
		}
	}
	return frame
}

var deepGreyFormats = regexp.MustCompile(`^gray(9|1\d)`)

func (m *movie) isDeepGrey() bool { return deepGreyFormats.MatchString(m.PixelFormat) }

func (m *movie) packed() source {
	packed := *m
	packed.packGrey = true
	return &packed
}

func (s stills) isDeepGrey() bool {
	head, _ := s[0].head()
	format := formatOf(head)
	r, err := os.Open(s[0].path)
	if err != nil {
		return false
	}
	defer r.Close()
	if format == formatTIFF { // Go's decoder lacks 12 bits
		m := readMetadata(r, format)
		return m.number("BitsPerSample") > 8 && m.number("SamplesPerPixel") <= 1
	}
	codec, ok := codecs[format]
	if !ok {
		return false
	}
	config, err := codec.config(r)
	return err == nil && config.ColorModel == color.Gray16Model
}

func (s stills) packed() source {
	packed := make(stills, len(s))
	for i, f := range s {
		f.packGrey = true
		packed[i] = f
	}
	return packed
}
