package control

import (
	"image"
	"math"
)

// bilateral is cv2.bilateralFilter. Each pixel becomes the mean of a disc around it, weighted by a
// Gaussian of the distance and by another of the difference in colour, summed over the channels.
func bilateral(frame *image.NRGBA, radius int, sigmaColour, sigmaSpace float64) *image.NRGBA {
	gaussian := func(square int, sigma float64) float32 {
		return float32(math.Exp(-float64(square) / (2 * sigma * sigma)))
	}
	var likeness [3*255 + 1]float32
	for difference := range likeness {
		likeness[difference] = gaussian(difference*difference, sigmaColour)
	}
	padded := mirror(frame, radius)
	type tap struct {
		offset int
		weight float32
	}
	var disc []tap
	for y := -radius; y <= radius; y++ {
		for x := -radius; x <= radius; x++ {
			if x*x+y*y <= radius*radius {
				disc = append(disc, tap{y*padded.Stride + 4*x, gaussian(x*x+y*y, sigmaSpace)})
			}
		}
	}

	smooth := image.NewNRGBA(frame.Rect)
	for y := range frame.Rect.Dy() {
		for x := range frame.Rect.Dx() {
			at := padded.PixOffset(x, y)
			r0, g0, b0 := int(padded.Pix[at]), int(padded.Pix[at+1]), int(padded.Pix[at+2])
			var r, g, b, total float32
			for _, t := range disc {
				p := padded.Pix[at+t.offset:][:3]
				weight := t.weight * likeness[abs(int(p[0])-r0)+abs(int(p[1])-g0)+abs(int(p[2])-b0)]
				r, g, b, total = r+weight*float32(p[0]), g+weight*float32(p[1]), b+weight*float32(p[2]), total+weight
			}
			copy(smooth.Pix[smooth.PixOffset(x, y):], []uint8{level(r / total), level(g / total), level(b / total), 255})
		}
	}
	return smooth
}

// mirror widens a frame by a margin that reflects it about its outermost pixels.
func mirror(frame *image.NRGBA, margin int) *image.NRGBA {
	reflect := func(i, n int) int {
		period := max(2*(n-1), 1)
		i = abs(i) % period
		return min(i, period-i)
	}
	padded := image.NewNRGBA(frame.Rect.Inset(-margin))
	for y := padded.Rect.Min.Y; y < padded.Rect.Max.Y; y++ {
		for x := padded.Rect.Min.X; x < padded.Rect.Max.X; x++ {
			padded.SetNRGBA(x, y, frame.NRGBAAt(reflect(x, frame.Rect.Dx()), reflect(y, frame.Rect.Dy())))
		}
	}
	return padded
}
