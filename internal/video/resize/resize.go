// Package resize scales frames as Pillow and torchvision do, to about one level.
//
// Frames are opaque and have their origin at 0,0. A frame that already has the
// size asked for is returned itself, not copied.
package resize

import (
	"image"
	"image/color"
	"math"

	"github.com/disintegration/imaging"
)

// A Filter is an interpolation kernel. It widens when a frame shrinks, which is
// what torchvision calls antialiasing and what Pillow always does.
type Filter = imaging.ResampleFilter

// The filters, under Pillow's names.
var (
	Bilinear = imaging.Linear
	Bicubic  = imaging.CatmullRom
	Lanczos  = imaging.Lanczos
)

// Stretch scales img to w x h whatever its aspect ratio, with the Lanczos filter.
// Reference: VaeImageProcessor.resize in diffusers.
func Stretch(img *image.NRGBA, w, h int) *image.NRGBA {
	return Scale(img, w, h, Lanczos)
}

// Scale resizes img one axis at a time, rounding to 8 bits after each.
// Reference: Image.resize in Pillow, which torchvision calls for PIL images.
func Scale(img *image.NRGBA, w, h int, filter Filter) *image.NRGBA {
	size := img.Rect.Size()
	if size == image.Pt(w, h) {
		return img
	}
	// The order shows where a filter overshoots. It is Pillow 13's; earlier versions always begin with
	// the width, which for a sliver takes far more memory than either end.
	if size.Y-h > max(2*(size.X-w), 0) {
		img = imaging.Resize(img, size.X, h, filter)
	}
	return imaging.Resize(img, w, h, filter)
}

// Nearest gives each pixel the value at its top left corner in img. Reference: interpolate in PyTorch.
func Nearest(img *image.NRGBA, w, h int) *image.NRGBA {
	out := image.NewNRGBA(image.Rect(0, 0, w, h))
	source := func(i, from, to int) int { return min(int(float32(i)*(float32(from)/float32(to))), from-1) }
	for y := range h {
		for x := range w {
			at := img.Rect.Min.Add(image.Pt(source(x, img.Rect.Dx(), w), source(y, img.Rect.Dy(), h)))
			out.SetNRGBA(x, y, img.NRGBAAt(at.X, at.Y))
		}
	}
	return out
}

// Crop scales img until it covers w x h, with the bilinear filter, and keeps the middle.
// Reference: resize_input in NVIDIA's cosmos-predict2.
func Crop(img *image.NRGBA, w, h int) *image.NRGBA {
	if img.Rect.Size() == image.Pt(w, h) {
		return img
	}
	width, height := float64(img.Rect.Dx()), float64(img.Rect.Dy())
	scale := max(float64(w)/width, float64(h)/height)
	cover := image.Pt(int(math.Ceil(scale*width)), int(math.Ceil(scale*height)))
	return Round(interpolate(img, cover, Centre(cover, w, h), Bilinear), w, h)
}

// Pad scales img until it fits in w x h, with the bilinear filter, and centres it on black.
func Pad(img *image.NRGBA, w, h int) *image.NRGBA {
	size := fitted(img.Rect.Size(), w, h, math.Inf(1))
	img = Scale(img, size.X, size.Y, Bilinear)
	if size == image.Pt(w, h) {
		return img
	}
	return imaging.Paste(imaging.New(w, h, color.Black), img, Centre(image.Pt(w, h), size.X, size.Y).Min)
}

// Within shrinks img, if it must, to fit in w x h with its aspect ratio.
func Within(img *image.NRGBA, w, h int) *image.NRGBA {
	size := fitted(img.Rect.Size(), w, h, 1)
	return Scale(img, size.X, size.Y, Bilinear)
}

// fitted returns the largest size of the same shape that fits in w x h, scaled by no more than limit.
func fitted(size image.Point, w, h int, limit float64) image.Point {
	width, height := float64(size.X), float64(size.Y)
	scale := min(limit, float64(w)/width, float64(h)/height)
	return image.Pt(max(1, int(math.Round(scale*width))), max(1, int(math.Round(scale*height))))
}

// Centre returns the middle w x h of a frame of the given size. An odd margin is
// halved to the even side. Reference: center_crop in torchvision.
func Centre(size image.Point, w, h int) image.Rectangle {
	half := func(margin int) int { return int(math.RoundToEven(float64(margin) / 2)) }
	return image.Rect(0, 0, w, h).Add(image.Pt(half(size.X-w), half(size.Y-h)))
}

// Extend pads img to w x h on the right and below with its mirror image, or with its last pixels if it is too small for that.
// Reference: reflection_pad_to_target in NVIDIA's cosmos-framework.
func Extend(img *image.NRGBA, w, h int) *image.NRGBA {
	size := img.Rect.Size()
	source := func(i, side int) int {
		if i >= side && w < 2*size.X && h < 2*size.Y {
			return 2*(side-1) - i
		}
		return min(i, side-1)
	}
	out := image.NewNRGBA(image.Rect(0, 0, w, h))
	for y := range h {
		for x := range w {
			out.SetNRGBA(x, y, img.NRGBAAt(source(x, size.X), source(y, size.Y)))
		}
	}
	return out
}
