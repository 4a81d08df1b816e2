package resize

import (
	"image"
	"math"
)

// Within shrinks img, if it must, to fit in w x h with its aspect ratio.
func Within(img *image.NRGBA, w, h int) *image.NRGBA {
	width, height := float64(img.Rect.Dx()), float64(img.Rect.Dy())
	scale := min(1, float64(w)/width, float64(h)/height)
	return Scale(img, max(1, int(math.Round(scale*width))), max(1, int(math.Round(scale*height))), Bilinear)
}
