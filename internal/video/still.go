package video

import (
	"bytes"
	"context"
	"errors"
	"image"
	_ "image/gif" // Each of these registers a decoder.
	"image/jpeg"
	"image/png"
	"os"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"

	"cosmos/internal/usage"
)

// stills is a source with one picture file a frame.
type stills []file

func (s stills) read(ctx context.Context, indices []int, each func(*image.NRGBA) error) error {
	for _, i := range indices {
		frame, err := interruptibly(ctx, s[i].decodeStill)
		if err != nil {
			return err
		}
		if err := each(frame); err != nil {
			return err
		}
	}
	return nil
}

func (f file) decodeStill() (*image.NRGBA, error) {
	format, err := f.sniff()
	switch {
	case err != nil:
		return nil, err
	case format == formatOther:
		return nil, damaged(f.name, "not a PNG, JPEG, GIF, WebP, BMP or TIFF picture")
	case format == formatHEIC || format == formatAnimatedWebP:
		return nil, usage.Errorf("%s is in the %s format, which is unsupported; export it as JPEG, PNG or GIF", f.name, format)
	}
	data, err := os.ReadFile(f.path)
	if err != nil {
		return nil, unreadable(f.name, err)
	}
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, undecodable(f.name, err)
	}
	if err := CheckSize(f.name, config.Width, config.Height); err != nil {
		return nil, err
	}
	img, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, undecodable(f.name, err)
	}
	return exifOrientation(format, data).apply(toFrame(img, format)), nil
}

// undecodable tells a valid file that uses a rare feature from a broken one.
func undecodable(name string, err error) error {
	if errors.As(err, new(jpeg.UnsupportedError)) || errors.As(err, new(png.UnsupportedError)) ||
		errors.As(err, new(tiff.UnsupportedError)) || errors.Is(err, bmp.ErrUnsupported) {
		return usage.Errorf("cannot decode %s (%w); export it as PNG", name, err)
	}
	return damaged(name, err)
}
