package prep

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"slices"

	"cosmos/internal/sys/usage"
	"cosmos/internal/vae"
	"cosmos/internal/video"
)

// An Extent is a size and a number of frames.
type Extent struct {
	Size   image.Point
	Frames int
}

// An Input is where one clip comes from.
type Input struct {
	// Paths has one video, picture or folder, or several pictures in order.
	Paths []string
	// Blank, if there are no paths, is the extent of a black clip.
	Blank  Extent
	Prompt string
}

func (in Input) String() string {
	switch len(in.Paths) {
	case 0:
		return "the blank clip"
	case 1:
		return in.Paths[0]
	}
	return fmt.Sprintf("the clip of %s and %d more", in.Paths[0], len(in.Paths)-1)
}

// A sample is a clip or a part of one. It shares its frames with the clip's other samples.
type sample struct {
	Input
	pictures   []image.Point // the sizes of the input's pictures, unless it is a video
	frames     []*image.NRGBA
	indices    []int // of the frames in the input
	brightness float64
}

func (s sample) size() image.Point { return s.frames[0].Rect.Size() }

// load decodes a clip, and returns its samples.
func (j *Job) load(ctx context.Context, in Input) (samples []sample, err error) {
	whole := &sample{Input: in}
	switch len(in.Paths) {
	case 0:
		err = j.loadBlank(whole)
	case 1:
		err = j.loadFile(ctx, whole)
	default:
		err = j.loadPictures(ctx, whole)
	}
	if err != nil {
		return nil, err
	}
	length := cmp.Or(j.Window, len(whole.frames))
	for _, start := range windowStarts(len(whole.frames)-length, j.Windows) {
		part := *whole
		part.frames, part.indices = whole.frames[start:][:length], whole.indices[start:][:length]
		for _, part.brightness = range j.Brightness {
			samples = append(samples, part)
		}
	}
	return samples, nil
}

func (j *Job) loadBlank(s *sample) error {
	s.indices = spread(s.Blank.Frames, cmp.Or(j.Count, s.Blank.Frames))
	if err := j.add(s, black(s.Blank.Size)); err != nil {
		return err
	}
	s.frames = slices.Repeat(s.frames, len(s.indices))
	return nil
}

func (j *Job) loadFile(ctx context.Context, s *sample) error {
	clip, err := video.Open(ctx, s.Paths[0])
	if err != nil {
		return err
	}
	defer clip.Close()
	if j.FPS > 0 && clip.Timed() && clip.Len() > 1 {
		s.indices, err = clip.AtRate(j.FPS, j.MinFrames, j.MaxFrames)
	} else {
		s.indices, err = clip.Uniform(cmp.Or(j.Count, clip.Len()))
	}
	if err != nil {
		return err
	}
	return clip.Read(ctx, s.indices, func(_ int, frame *image.NRGBA) error {
		if clip.Len() == 1 {
			s.pictures = []image.Point{frame.Rect.Size()}
		}
		return j.add(s, frame)
	})
}

func (j *Job) loadPictures(ctx context.Context, s *sample) error {
	s.indices = spread(len(s.Paths), cmp.Or(j.Count, len(s.Paths)))
	for i, path := range s.Paths {
		picture, err := readPicture(ctx, path)
		if err != nil {
			return err
		}
		s.pictures = append(s.pictures, picture.Rect.Size())
		for len(s.frames) < len(s.indices) && s.indices[len(s.frames)] == i {
			if err := j.add(s, picture); err != nil {
				return err
			}
		}
	}
	return nil
}

func readPicture(ctx context.Context, path string) (picture *image.NRGBA, err error) {
	clip, err := video.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer clip.Close()
	if clip.Len() != 1 {
		return nil, usage.Errorf("%s has %d frames, but --join and --reference take pictures; give it as an input of its own", path, clip.Len())
	}
	err = clip.Read(ctx, []int{0}, func(_ int, frame *image.NRGBA) error {
		picture = frame
		return nil
	})
	return picture, err
}

// add fits the next frame of a clip whose indices are chosen. With the first, it
// refuses all that would otherwise fail only after the whole clip was decoded.
func (j *Job) add(s *sample, frame *image.NRGBA) error {
	resized := j.resized(frame.Rect.Size())
	size := cmp.Or(j.Crop, resized)
	err := video.CheckSize(s.String()+", once resized,", resized.X, resized.Y)
	switch {
	case err != nil:
	case len(s.frames) == 0:
		err = j.checkClip(s.Input, size, len(s.indices))
	case size != s.size():
		err = usage.Errorf("%s: frame %d comes out %s, but the first %s; give --size or --crop",
			s, s.indices[len(s.frames)], formatSize(size), formatSize(s.size()))
	}
	if err == nil {
		s.frames = append(s.frames, j.fit(frame))
	}
	return err
}

func (j *Job) checkClip(in Input, size image.Point, frames int) error {
	const bytesPerPixel = 3 * 4
	length := cmp.Or(j.Window, frames)
	most := max(frames, length*min(j.BatchSize, j.Samples()))
	switch bytes := float64(most) * float64(size.X*size.Y*bytesPerPixel); {
	case frames < length:
		return usage.Errorf("%s gives %d frames, fewer than a window of %d; lower --window, or take more frames", in, frames, length)
	case bytes > MaxFileBytes:
		return usage.Errorf("%s: %d frames of %s at once would take %.1f GiB, and the limit is %d; take fewer or smaller frames, or lower --batch-size",
			in, most, formatSize(size), bytes/(1<<30), MaxFileBytes>>30)
	case j.Encode != nil && length%vae.Stride != 1:
		return usage.Errorf("%s gives samples of %d frames, but --latents needs 4k+1, such as %d; set that with --count or --window",
			in, length, (length-1)/vae.Stride*vae.Stride+1)
	case j.Encode != nil && size.Mod(image.Rect(0, 0, j.Scale, j.Scale)) != image.Point{}:
		return usage.Errorf("%s comes out %s, but --latents needs multiples of %d; set them with --stride, --size or --crop", in, formatSize(size), j.Scale)
	}
	return nil
}

func formatSize(size image.Point) string { return fmt.Sprintf("%dx%d", size.X, size.Y) }
