package video

import (
	"bytes"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"

	"cosmos/internal/sys/usage"
)

// A codec decodes one format of picture.
type codec struct {
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}

var codecs = map[format]codec{
	formatPNG:    {png.DecodeConfig, png.Decode},
	formatAPNG:   {png.DecodeConfig, png.Decode},
	formatJPEG:   {jpeg.DecodeConfig, jpeg.Decode},
	formatGIF:    {gif.DecodeConfig, gif.Decode},
	formatWebP:   {webp.DecodeConfig, webp.Decode},
	formatBMP:    {bmp.DecodeConfig, bmp.Decode},
	formatTIFF:   {tiff.DecodeConfig, tiff.Decode},
	formatNetpbm: {netpbmConfig, decodeNetpbm},
}

// decodeAs decodes a picture whose size is within the limits. It checks the result, because the imaging package
// reads pixels in goroutines of its own, where a panic would end the process.
func (f file) decodeAs(format format, data []byte) (img image.Image, err error) {
	defer f.refuseOnPanic(&err)
	codec, ok := codecs[format]
	if !ok {
		return nil, f.unsupported(string(format))
	}
	config, err := codec.config(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if err := f.checkSize(config.Width, config.Height); err != nil {
		return nil, err
	}
	if img, err = codec.decode(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	bounds := img.Bounds()
	if bounds.Empty() || !bounds.In(image.Rect(0, 0, config.Width, config.Height)) {
		return nil, errors.New("its pixels do not fit its header")
	}
	if paletted, ok := img.(*image.Paletted); ok {
		fillPalette(paletted)
	}
	img.At(bounds.Max.X-1, bounds.Max.Y-1) // It panics here if pixels are missing.
	return img, nil
}

// refuseOnPanic, when it is deferred, turns a panic in the libraries that parse a file into an error about the file.
func (f file) refuseOnPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = usage.Errorf("cannot decode %s (%w: %v); if a viewer shows it, export it again as PNG", f.name, errPanic, cause)
	}
}

var errPanic = errors.New("the decoder failed")
