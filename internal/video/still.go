package video

import (
	"bytes"
	"context"
	"errors"
	"image"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	_ "image/png" // for image.Decode
	"os"
	"strconv"
	"strings"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	_ "golang.org/x/image/webp" // for image.Decode

	"cosmos/internal/usage"
	"cosmos/internal/wait"
)

// stills is a source with one picture file a frame.
type stills []file

func (s stills) read(ctx context.Context, indices []int, each func(*image.NRGBA) error) error {
	for _, i := range indices {
		frame, err := wait.For(ctx, func() (*image.NRGBA, error) { return s[i].decodeStill(ctx) })
		if err != nil {
			return err
		}
		if err := each(frame); err != nil {
			return err
		}
	}
	return nil
}

func (f file) decodeStill(ctx context.Context) (*image.NRGBA, error) {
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
	img, err := f.decodePicture(data)
	rare := isRare(err, data)
	if rare {
		if converted, failure := f.convertToPNG(ctx, format); failure == nil {
			img, err = f.decodePicture(converted)
		}
	}
	switch {
	case usage.Is(err):
		return nil, err
	case err != nil && rare, errors.As(err, new(tiff.UnsupportedError)):
		return nil, usage.Errorf("cannot decode %s (%w); export it as PNG", f.name, err)
	case err != nil:
		return nil, damaged(f.name, err)
	}
	return exifOrientation(format, data).apply(toFrame(img, format)), nil
}

func (f file) decodePicture(data []byte) (image.Image, error) {
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if err := CheckSize(f.name, config.Width, config.Height); err != nil {
		return nil, err
	}
	img, _, err := image.Decode(bytes.NewReader(data))
	return img, err
}

// isRare reports whether err may come from a sound file that Go's decoders do not handle:
// a 16-bit BMP, or a progressive JPEG with restart markers, which they call invalid. TIFF is
// left out because ffmpeg silently garbles some of its rare kinds.
func isRare(err error, data []byte) bool {
	const endOfImage = "\xff\xd9"
	return errors.Is(err, bmp.ErrUnsupported) || errors.As(err, new(jpeg.UnsupportedError)) ||
		errors.As(err, new(jpeg.FormatError)) && bytes.HasSuffix(data, []byte(endOfImage))
}

// convertToPNG has ffmpeg decode a still. Any complaint is a failure, as ffmpeg paints over damage.
func (f file) convertToPNG(ctx context.Context, from format) ([]byte, error) {
	p := f.command(ctx, "ffmpeg", "-nostdin", "-noautorotate", "-max_pixels", strconv.Itoa(MaxPixels),
		"-f", strings.ToLower(string(from))+"_pipe", "-i", "file:"+f.path,
		"-frames:v", "1", "-sws_flags", accurately, "-c:v", "png", "-f", "image2pipe", "pipe:1")
	data, err := p.Output()
	if err == nil && len(p.log) > 0 {
		err = errors.New(string(p.log))
	}
	return data, err
}
