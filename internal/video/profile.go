package video

import (
	"bytes"
	"image"

	colourmanaged "github.com/kovidgoyal/imaging"
	"github.com/kovidgoyal/imaging/prism/meta/icc"

	"cosmos/internal/usage"
)

// profile returns the picture's ICC profile. Like a viewer, it passes over one that cannot be parsed.
func (p picture) profile() *icc.Profile {
	if p.plain {
		return nil
	}
	data, _ := p.tags["ICC_Profile"].([]byte)
	if data == nil {
		data, _ = p.embedded().ICCProfileData()
	}
	profile, err := icc.DecodeProfile(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	return profile
}

// display returns a decoded picture as a viewer shows it: in sRGB, over white and upright. It may change img.
func (p picture) display(img image.Image) (*image.NRGBA, error) {
	profile := p.profile()
	_, inks := img.(*image.CMYK)
	if profile != nil && inks == (profile.Header.DataColorSpace == icc.ColorSpaceCMYK) {
		if !inks {
			img = toNRGBA(img, p.format)
		}
		var err error
		if img, err = colourmanaged.ConvertToSRGB(profile, colourmanaged.Relative, true, img); err != nil {
			return nil, usage.Errorf("cannot apply the ICC profile of %s (%w); export it in sRGB", p.name, err)
		}
	}
	return p.orientation().apply(overWhite(toNRGBA(img, p.format))), nil
}
