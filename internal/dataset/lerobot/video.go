package lerobot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"cosmos/internal/video"
	"cosmos/internal/video/ffmpeg"
)

// A Quality is how a video is encoded.
type Quality int

// The qualities.
const (
	Lossless Quality = iota // FFV1 in Matroska
	Deep                    // the same, of grey with 16 bits
	Fine                    // H.264 in MP4, for a model's input
	Training                // H.264 in MP4 with every other frame a keyframe, since LeRobot reads single frames
)

// pixelFormat has colour at half the resolution only if both sides are even.
func pixelFormat(size image.Point) string {
	if size.X%2 == 0 && size.Y%2 == 0 {
		return "yuv420p"
	}
	return "yuv444p"
}

// options use one thread, since x264's output depends on their number. The matrix is
// BT.601's, which decoders assume when they pass over a file's tags, as older PyAV does.
func (q Quality) options(size image.Point) []string {
	switch q {
	case Lossless:
		return []string{"-c:v", "ffv1", "-g", "1", "-fflags", "+bitexact", "-f", "matroska"}
	case Deep:
		return append(Lossless.options(size), "-pix_fmt", "gray16le")
	}
	rate := []string{"-crf", "12"}
	if q == Training {
		rate = []string{"-crf", "17", "-g", "2"}
	}
	return append(rate, "-vf", ffmpeg.ToYUV(pixelFormat(size), true), "-c:v", "libx264", "-preset", "veryfast", "-threads", "1",
		"-movflags", "+faststart", "-fflags", "+bitexact", "-f", "mp4")
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// Encode writes a video of the frames that a function adds. They are the Pix of an [image.NRGBA] of that size, or of an [image.Gray16] if the quality is [Deep].
func Encode(ctx context.Context, path string, size image.Point, fps float64, q Quality, frames func(add func(pix []byte) error) error) error {
	format := "rgb0"
	if q == Deep {
		format = "gray16be"
	}
	input := []string{"-f", "rawvideo", "-pixel_format", format, "-video_size", fmt.Sprintf("%dx%d", size.X, size.Y), "-framerate", decimal(fps)}
	return feed(ctx, input, q.options(size), path, func(w io.Writer) error {
		return frames(func(pix []byte) error {
			_, err := w.Write(pix)
			return err
		})
	})
}

// feed has ffmpeg make a video of what write writes.
func feed(ctx context.Context, input, options []string, path string, write func(io.Writer) error) error {
	if err := ffmpeg.Find("ffmpeg", "a LeRobot data set's cameras become videos"); err != nil {
		return err
	}
	p := ffmpeg.Command(ctx, "ffmpeg", slices.Concat([]string{"-xerror", "-y"}, input, []string{"-i", "pipe:0"}, options, []string{ffmpeg.File(path)})...)
	stdin, err := p.StdinPipe()
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return err
	}
	err = write(stdin)
	stdin.Close()
	failure := p.Wait()
	if failure != nil && (err == nil || len(p.Log) > 0) {
		err = fmt.Errorf("ffmpeg could not write a video (%w): %.200q", failure, p.Log.Cause(path))
	}
	return cmp.Or(ctx.Err(), err)
}

// WritePictures makes a lossless video of a camera whose pictures lie inside the tables. Depth keeps its 16 bits.
func (r *Reader) WritePictures(ctx context.Context, d *DataSet, e Episode, camera, path string) error {
	c, err := r.column(d, e, camera)
	if err != nil {
		return err
	}
	return d.writePictures(ctx, e, c, path)
}

func (d *DataSet) writePictures(ctx context.Context, e Episode, c column, path string) error {
	pictures := c.values()
	if at := slices.IndexFunc(c.node.Fields(), func(f parquet.Field) bool { return f.Name() == "bytes" }); at >= 0 {
		pictures = c.leaves[at]
	}
	var first struct {
		format string
		size   image.Point
	}
	for i, picture := range pictures {
		config, format, err := image.DecodeConfig(bytes.NewReader(picture.Bytes()))
		size := image.Pt(config.Width, config.Height)
		if i == 0 {
			first.format, first.size = format, size
		}
		if err != nil || format != "png" && format != "jpeg" || format != first.format || size != first.size {
			return d.Errorf("has no PNG or JPEG picture like the others in frame %d of %s in %s; convert its pictures to videos with LeRobot's tools", i, c.name, e.Name())
		}
	}
	if err := video.CheckSize(c.name+" in "+d.path(d.Table(e)), first.size.X, first.size.Y); err != nil {
		return err
	}
	options := Lossless.options(first.size)
	if first.format == "jpeg" {
		options = append(options, "-pix_fmt", "bgr0")
	}
	err := feed(ctx, []string{"-f", first.format + "_pipe", "-framerate", decimal(d.FPS)}, options, path, func(w io.Writer) error {
		for _, picture := range pictures {
			if _, err := w.Write(picture.ByteArray()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the pictures of %s in %s: %w", e.Name(), d.path(d.Table(e)), err)
	}
	return err
}

// containers are the formats in which data sets and our own videos come.
const containers = "mov,matroska"

// cut copies n frames of a video from a time on, without decoding them. It reports whether
// they are all on show, which they are not unless a keyframe begins them.
func cut(ctx context.Context, from string, start float64, n int, to string) bool {
	err := ffmpeg.Command(ctx, "ffmpeg", slices.Concat(
		[]string{"-y", "-ss", decimal(start)}, ffmpeg.Input(from, containers),
		[]string{"-map", "0:v:0", "-map_metadata", "-1", "-c", "copy", "-frames:v", strconv.Itoa(n), "-fflags", "+bitexact", "-f", "mp4", ffmpeg.File(to)},
	)...).Run()
	if err != nil {
		return false
	}
	clip, err := video.Open(ctx, to)
	if err != nil {
		return false
	}
	defer clip.Close()
	return clip.Len() == n
}

// measure decodes a video as LeRobot reads it, at steps of 1/fps. It counts the levels in the first n frames, and all the frames.
func measure(ctx context.Context, path string, size image.Point, fps float64, n int) (h *histogram, frames int, err error) {
	p := ffmpeg.Command(ctx, "ffmpeg", slices.Concat([]string{"-xerror", "-noautorotate"}, ffmpeg.Input(path, containers),
		[]string{"-map", "0:v:0", "-vf", "fps=" + decimal(fps), "-pix_fmt", "rgb24", "-f", "rawvideo", "pipe:1"})...)
	stdout, err := p.StdoutPipe()
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, 0, err
	}
	h = new(histogram)
	for frame := make([]byte, 3*size.X*size.Y); err == nil; {
		if _, err = io.ReadFull(stdout, frame); err == nil {
			if frames++; frames <= n {
				h.add(frame)
			}
		}
	}
	switch failure := p.Wait(); {
	case ctx.Err() != nil:
		return nil, 0, ctx.Err()
	case failure != nil:
		return nil, 0, fmt.Errorf("it cannot be decoded (ffmpeg: %.200q)", p.Log.Cause(path))
	case !errors.Is(err, io.EOF):
		return nil, 0, fmt.Errorf("its frames are not %dx%d", size.X, size.Y)
	}
	return h, frames, nil
}
