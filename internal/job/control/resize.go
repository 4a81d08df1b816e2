package control

import (
	"image"
	"math"
)

// A kernel gives the first source pixel of an output pixel, and the weights from there on.
// scale is the number of source pixels to an output pixel. Only area widens as the frame shrinks.
type kernel func(i int, scale float64) (first int, weights []float32)

// area is INTER_AREA, for shrinking: the mean of what the pixel covers.
func area(i int, scale float64) (first int, weights []float32) {
	from, to := float64(i)*scale, float64(i+1)*scale
	for x := math.Floor(from); x < to; x++ {
		weights = append(weights, float32((min(x+1, to)-max(x, from))/scale))
	}
	return int(from), weights
}

// linear is INTER_LINEAR.
func linear(i int, scale float64) (first int, weights []float32) {
	left, t := locate(i, scale)
	return left, []float32{1 - t, t}
}

// cubic is INTER_CUBIC: Keys's kernel with a = -0.75.
func cubic(i int, scale float64) (first int, weights []float32) {
	const a = -0.75
	near := func(d float32) float32 { return ((a+2)*d-(a+3))*d*d + 1 }
	far := func(d float32) float32 { return ((a*d-5*a)*d+8*a)*d - 4*a }
	left, t := locate(i, scale)
	return left - 1, []float32{far(1 + t), near(t), near(1 - t), far(2 - t)}
}

// locate returns the source pixel to the left of an output pixel's centre, and how far past it that lies.
func locate(i int, scale float64) (left int, fraction float32) {
	centre := (float64(i)+0.5)*scale - 0.5
	return int(math.Floor(centre)), float32(centre - math.Floor(centre))
}

// resize is cv2.resize. The frame's border repeats, and nothing is rounded between the two axes.
func resize(frame *image.NRGBA, size image.Point, k kernel) *image.NRGBA {
	w, h := frame.Rect.Dx(), frame.Rect.Dy()
	rows := make([][4]float32, size.X*h)
	for x := range size.X {
		first, weights := k(x, float64(w)/float64(size.X))
		for y := range h {
			for i, weight := range weights {
				for c, value := range frame.Pix[frame.PixOffset(min(max(first+i, 0), w-1), y):][:4] {
					rows[y*size.X+x][c] += weight * float32(value)
				}
			}
		}
	}
	resized := image.NewNRGBA(image.Rectangle{Max: size})
	for y := range size.Y {
		first, weights := k(y, float64(h)/float64(size.Y))
		for at := range 4 * size.X {
			var sum float32
			for i, weight := range weights {
				sum += weight * rows[min(max(first+i, 0), h-1)*size.X+at/4][at%4]
			}
			resized.Pix[y*resized.Stride+at] = level(sum)
		}
	}
	return resized
}

func level(value float32) uint8 { return uint8(min(max(value+0.5, 0), 255)) }
