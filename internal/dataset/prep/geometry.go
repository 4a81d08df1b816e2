package prep

import (
	"cmp"
	"image"
	"image/color"
	"image/draw"
	"math"

	"cosmos/internal/sys/prefetch"
	"cosmos/internal/video/resize"
)

// resized returns the size that a frame is scaled to. By its edges, it shrinks until
// the longer is within MaxSize, or grows until the shorter reaches MinSize. Where the
// two disagree, MaxSize wins. Ties round to even, as in Python.
func (s Settings) resized(size image.Point) image.Point {
	if s.Size != (image.Point{}) {
		return s.Size
	}
	stride, limit := max(s.Stride, 1), cmp.Or(s.MaxSize, math.MaxInt32)
	scaled := func(size image.Point, scale float64) image.Point {
		snap := func(side int) int {
			return stride * max(1, int(math.RoundToEven(math.RoundToEven(float64(side)*scale)/float64(stride))))
		}
		return image.Pt(snap(size.X), snap(size.Y))
	}
	shrink := float64(limit) / float64(max(size.X, size.Y))
	grow := float64(s.MinSize) / float64(min(size.X, size.Y))
	size = scaled(size, max(min(shrink, 1), grow))
	if long := max(size.X, size.Y); long > limit {
		size = scaled(size, float64(limit)/float64(long))
	}
	return size
}

// fit resizes and crops a frame.
func (s Settings) fit(frame *image.NRGBA) *image.NRGBA {
	size := s.resized(frame.Rect.Size())
	frame = resize.Scale(frame, size.X, size.Y, filters[s.Filter])
	if s.Crop == (image.Point{}) {
		return frame
	}
	// An odd margin has its smaller half first, and a crop beyond the frame is black.
	// Reference: center_crop in transformers; torchvision's rounds to even.
	cropped := black(s.Crop)
	draw.Draw(cropped, cropped.Rect, frame, size.Sub(s.Crop).Div(2), draw.Src)
	return cropped
}

func black(size image.Point) *image.NRGBA {
	frame := image.NewNRGBA(image.Rectangle{Max: size})
	draw.Draw((*image.RGBA)(frame), frame.Rect, image.NewUniform(color.Black), image.Point{}, draw.Src)
	return frame
}

// windowStarts spreads n windows evenly over a clip that is spare frames longer than one.
func windowStarts(spare, n int) []int {
	starts := make([]int, n)
	for i := range starts {
		starts[i] = prefetch.WindowStart(spare, i, n)
	}
	return starts
}

// spread returns n indices from the first of so many frames to the last, rounded down.
func spread(frames, n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i * (frames - 1) / max(n-1, 1)
	}
	return indices
}
