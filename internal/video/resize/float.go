package resize

import (
	"image"
	"math"
)

// Round clamps and rounds RGB values [h, w, 3] to a frame.
func Round(rgb []float32, w, h int) *image.NRGBA {
	img := image.NewNRGBA(image.Rect(0, 0, w, h))
	for i := range w * h {
		for c, value := range rgb[3*i:][:3] {
			img.Pix[4*i+c] = uint8(math.RoundToEven(float64(min(max(value, 0), 255))))
		}
		img.Pix[4*i+3] = 255
	}
	return img
}

// interpolate returns the part in window of img scaled to size. It computes nothing
// outside the window, so size may be enormous.
func interpolate(img *image.NRGBA, size image.Point, window image.Rectangle, filter Filter) []float32 {
	columns := make([]Taps, window.Dx())
	for x := range columns {
		columns[x] = NewTaps(window.Min.X+x, img.Rect.Dx(), size.X, filter)
	}
	last := columns[len(columns)-1]
	left, right := columns[0].First, last.First+len(last.Weights)

	out := make([]float32, 0, 3*window.Dx()*window.Dy())
	line := make([]float32, 4*(right-left)) // one row, scaled vertically only
	for y := window.Min.Y; y < window.Max.Y; y++ {
		clear(line)
		rows := NewTaps(y, img.Rect.Dy(), size.Y, filter)
		for i, weight := range rows.Weights {
			for j, level := range img.Pix[img.PixOffset(left, rows.First+i):][:len(line)] {
				line[j] += weight * float32(level)
			}
		}
		for _, column := range columns {
			var r, g, b float32
			for i, weight := range column.Weights {
				pixel := line[4*(column.First-left+i):][:3]
				r, g, b = r+weight*pixel[0], g+weight*pixel[1], b+weight*pixel[2]
			}
			out = append(out, r, g, b)
		}
	}
	return out
}

// Taps weigh the consecutive input pixels that make one output pixel.
type Taps struct {
	First   int
	Weights []float32
}

// NewTaps returns the taps of output pixel i on an axis scaled from in to out pixels.
func NewTaps(i, in, out int, filter Filter) Taps {
	step := float64(in) / float64(out)
	centre, width := (float64(i)+0.5)*step, max(step, 1)
	first := max(int(centre-filter.Support*width+0.5), 0)
	end := min(int(centre+filter.Support*width+0.5), in)

	weights, sum := make([]float32, end-first), 0.0
	for j := range weights {
		weight := filter.Kernel((float64(first+j) + 0.5 - centre) / width)
		weights[j], sum = float32(weight), sum+weight
	}
	for j := range weights {
		weights[j] /= float32(sum)
	}
	return Taps{first, weights}
}
