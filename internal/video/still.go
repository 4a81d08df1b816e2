package video

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"cosmos/internal/sys/usage"
	"cosmos/internal/sys/wait"
	"cosmos/internal/video/ffmpeg"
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

// A picture is the content of a picture file.
type picture struct {
	file
	metadata
	format format
	data   []byte
}

func (f file) isTooLargeToLoad() bool {
	info, err := os.Stat(f.path)
	return err == nil && info.Size() > maxPictureBytes
}

func (f file) load(format format) (_ picture, err error) {
	defer f.refuseOnPanic(&err)
	if f.isTooLargeToLoad() {
		return picture{}, usage.Errorf("%s is past the limit of %d GiB for a picture; make it smaller", f.name, maxPictureBytes>>30)
	}
	data, err := os.ReadFile(f.path)
	if err != nil {
		return picture{}, unreadable(f.name, err)
	}
	return picture{f, readMetadata(bytes.NewReader(data), format), format, data}, nil
}

func (f file) decodeStill(ctx context.Context) (*image.NRGBA, error) {
	head, err := f.head()
	if err != nil {
		return nil, err
	}
	format := formatOf(head)
	switch format {
	case formatOther:
		return nil, f.unsupported(strings.ToUpper(strings.TrimPrefix(filepath.Ext(f.path), ".")) + " of an unknown kind")
	case formatAVIF:
		return f.firstFrame(ctx)
	}
	p, err := f.load(format)
	if err != nil {
		return nil, err
	}
	img, err := p.decode(ctx)
	if err != nil {
		return nil, err
	}
	return p.display(img)
}

// firstFrame reads a file that would be a clip of its own.
func (f file) firstFrame(ctx context.Context) (first *image.NRGBA, err error) {
	clip, err := openFile(ctx, f, nil)
	if err != nil {
		return nil, err
	}
	err = clip.Read(ctx, []int{0}, func(_ int, frame *image.NRGBA) error {
		first = frame
		return nil
	})
	return first, err
}

// decode uses Go's decoder for the format, and ffmpeg for the kinds of JPEG, BMP and TIFF that it does not read.
func (p picture) decode(ctx context.Context) (image.Image, error) {
	img, err := p.decodeAs(p.format, p.data)
	if p.format == formatTIFF && !usage.Is(err) && (err != nil || !p.plain && p.misreadByGo()) {
		if kind := p.misreadByFFmpeg(); kind != "" {
			return nil, p.unsupported("TIFF with " + kind)
		}
		err = errors.New("a rare kind")
	}
	switch {
	case err == nil || usage.Is(err):
		return img, err
	case p.format == formatJPEG && !errors.As(err, new(jpeg.UnsupportedError)) && endsInScan(p.data):
		return nil, damaged(p.name, err) // ffmpeg would paint over what is missing
	}
	demuxer, ok := map[format]string{formatJPEG: "jpeg_pipe", formatBMP: "bmp_pipe", formatTIFF: "tiff_pipe"}[p.format]
	if !ok {
		return nil, p.undecodable(p.format, err)
	}
	converted, err := p.convertToPNG(ctx, demuxer)
	if err != nil {
		return nil, p.undecodable(p.format, err)
	}
	return p.decodeAs(formatPNG, converted)
}

// endsInScan reports whether a JPEG file lacks the mark of its end, after that of its last scan.
func endsInScan(data []byte) bool {
	return bytes.LastIndex(data, []byte("\xff\xd9")) <= bytes.LastIndex(data, []byte("\xff\xda"))
}

// convertToPNG has ffmpeg decode a still. Any complaint is a failure, as ffmpeg paints over damage.
func (f file) convertToPNG(ctx context.Context, demuxer string) ([]byte, error) {
	if err := ffmpeg.Find("ffmpeg", "it is a rare kind"); err != nil {
		return nil, err
	}
	p := ffmpeg.Command(ctx, "ffmpeg", "-nostdin", "-noautorotate", "-max_pixels", strconv.Itoa(f.pixelLimit()),
		"-f", demuxer, "-i", ffmpeg.File(f.path), "-frames:v", "1", "-sws_flags", accurately, "-c:v", "png", "-f", "image2pipe", "pipe:1")
	data, err := p.Output()
	if size := oversized.FindSubmatch(p.Log); size != nil {
		return nil, f.tooLarge(string(size[1]))
	}
	if len(p.Log) > 0 || err == nil && len(data) == 0 {
		err = fmt.Errorf("ffmpeg: %.200q", p.Log.Cause(f.path))
	}
	return data, err
}

func (f file) unsupported(kind string) error {
	return usage.Errorf("%s is %s, a format that cosmos cannot decode; export it as PNG or JPEG", f.name, kind)
}

// undecodable explains a decoder's error. A file is known to be damaged only if it ends early, or if it is
// a PNG, whose every kind is read.
func (f file) undecodable(format format, err error) error {
	if usage.Is(err) {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.As(err, new(png.FormatError)) {
		return damaged(f.name, err)
	}
	return usage.Errorf("cannot decode %s as %s (%w); if a viewer shows it, export it again as PNG", f.name, format, err)
}
