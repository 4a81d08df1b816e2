package guard

import (
	"image"
	"image/draw"
	"slices"

	"cosmos/internal/sys/chat"
	"cosmos/internal/video/resize"
)

const (
	sampleFrames = 32  // the most that a sample keeps, besides the last
	maxSide      = 768 // of a frame that a guard sees
)

// A Sample keeps evenly spaced frames of a stream of any length, the first and the
// last among them, in about 50 MB at most. The zero value is ready for use.
type Sample struct {
	kept  []*image.NRGBA // frames 0, 1<<level, 2<<level, ...
	level int
	last  *image.NRGBA // nil if it is in kept
	added int
}

// Add takes the next frame, which the caller may reuse afterwards.
func (s *Sample) Add(frame *image.NRGBA) {
	if s.added == sampleFrames<<s.level {
		for i := range sampleFrames / 2 {
			s.kept[i] = s.kept[2*i]
		}
		s.kept = slices.Delete(s.kept, sampleFrames/2, sampleFrames)
		s.level++
	}
	s.last = image.NewNRGBA(image.Rectangle{Max: frame.Rect.Size()})
	draw.Draw(s.last, s.last.Rect, frame, frame.Rect.Min, draw.Src)
	if s.added == len(s.kept)<<s.level {
		s.kept, s.last = append(s.kept, shrink(s.last)), nil
	}
	s.added++
}

// SampleLen returns how many frames the sample of a stream has.
func SampleLen(frames int) int {
	step := 1
	for frames > sampleFrames*step {
		step *= 2
	}
	return (frames + 2*step - 2) / step
}

// Frames returns the sample so far, in order.
func (s *Sample) Frames() []*image.NRGBA {
	frames := slices.Clone(s.kept)
	if s.last != nil {
		frames = append(frames, shrink(s.last))
	}
	return frames
}

func shrink(frame *image.NRGBA) *image.NRGBA {
	return resize.Within(frame, maxSide, maxSide)
}

// pictures returns the request's frames as JPEG files.
func (r Request) pictures() ([][]byte, error) {
	if r.Stage == Output && len(r.Frames) == 0 {
		return nil, errNoFrames
	}
	frames := make([]*image.NRGBA, len(r.Frames))
	for i, frame := range r.Frames {
		frames[i] = shrink(frame)
	}
	return chat.JPEGs(frames...), nil
}
