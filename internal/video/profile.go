package video

import (
	"bytes"
	"errors"
	"fmt"
	"image"

	"github.com/kovidgoyal/imaging/prism/meta/icc"

	"cosmos/internal/sys/usage"
)

// display returns a decoded picture as a viewer shows it: in sRGB, over white and upright. It may change img.
func (p picture) display(img image.Image) (_ *image.NRGBA, err error) {
	defer p.refuseOnPanic(&err)
	if p.packGrey {
		grey, ok := img.(*image.Gray16)
		if !ok {
			return nil, notDeepGrey(p.name)
		}
		return p.orientation().apply(pack(grey)), nil
	}
	frame := toNRGBA(img, p.format)
	if err := p.applyProfile(frame, img); err != nil {
		return nil, usage.Errorf("cannot apply the ICC profile of %s (%w); export it in sRGB", p.name, err)
	}
	return p.orientation().apply(overWhite(frame)), nil
}

// applyProfile converts a frame that was decoded as img to sRGB, in place. Like a viewer, it passes over a profile that cannot be parsed.
func (p picture) applyProfile(frame *image.NRGBA, img image.Image) (err error) {
	defer func() {
		if recover() != nil { // the library parses a tag only when it is used, and trusts its offsets
			err = errors.New("it is damaged")
		}
	}()
	_, data := p.embedded()
	if p.plain || !profileFits(data) {
		return nil
	}
	if profile, err := icc.DecodeProfile(bytes.NewReader(data)); err == nil && !profile.IsSRGB() {
		inks, _ := img.(*image.CMYK)
		return toSRGB(frame, inks, profile)
	}
	return nil
}

// toSRGB converts a frame in place, from its own colours or from a CMYK picture's inks. Colours that sRGB lacks are clipped.
func toSRGB(frame *image.NRGBA, inks *image.CMYK, profile *icc.Profile) error {
	channels := map[icc.ColorSpace]int{icc.ColorSpaceGray: 1, icc.ColorSpaceRGB: 3, icc.ColorSpaceCMYK: 4}[profile.Header.DataColorSpace]
	source, stride := frame.Pix, frame.Stride
	switch {
	case channels == 0:
		return fmt.Errorf("it is for %s", profile.Header.DataColorSpace)
	case (channels == 4) != (inks != nil), channels == 1 && !isGrey(frame):
		return nil // left over from before the picture was converted
	case inks != nil:
		source, stride = inks.Pix, inks.Stride
	}
	const blackPointCompensation, clamp, mapGamut, optimize = true, true, false, true
	pipeline, err := profile.CreateTransformerToSRGB(icc.RelativeColorimetricRenderingIntent, blackPointCompensation, channels, clamp, mapGamut, optimize)
	if err != nil {
		return err
	}
	in, out := make([]float64, 4), make([]float64, 4)
	for y := range frame.Rect.Dy() {
		for x := range frame.Rect.Dx() {
			for c := range channels {
				in[c] = float64(source[y*stride+4*x+c]) / 255
			}
			pipeline.TransformGeneral(out, in)
			for c := range 3 {
				frame.Pix[y*frame.Stride+4*x+c] = uint8(min(max(out[c], 0), 1)*255 + 0.5)
			}
		}
	}
	return nil
}

func isGrey(frame *image.NRGBA) bool {
	for pixel := frame.Pix; len(pixel) >= 4; pixel = pixel[4:] {
		if pixel[0] != pixel[1] || pixel[1] != pixel[2] {
			return false
		}
	}
	return true
}
