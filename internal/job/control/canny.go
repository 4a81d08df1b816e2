package control

import (
	"image"
	"image/color"

	"github.com/disintegration/imaging"
)

// canny is cv2.Canny with its defaults: Sobel's 3x3 gradient, measured as |dx| + |dy|.
// A ridge of the gradient is an edge if it is above high, or above low and joined to an edge.
func canny(frame *image.NRGBA, low, high int) *image.NRGBA {
	w, h := frame.Rect.Dx(), frame.Rect.Dy()
	stride := w + 2 // a border of zeros saves checks
	magnitude, across := make([]int, stride*(h+2)), make([]int, stride*(h+2))
	for y := range h {
		for x := range w {
			dx, dy := sobel(frame, x, y)
			at := (y+1)*stride + x + 1
			magnitude[at], across[at] = abs(dx)+abs(dy), step(dx, dy, stride)
		}
	}

	weak := make([]bool, len(magnitude))
	var strong []int
	for at, m := range magnitude {
		if m <= low {
			continue
		}
		before, after := magnitude[at-across[at]], magnitude[at+across[at]]
		diagonal := across[at] != 1 && across[at] != stride
		if m > before && (m > after || m == after && !diagonal) {
			if m > high {
				strong = append(strong, at)
			} else {
				weak[at] = true
			}
		}
	}

	edges := imaging.New(w, h, color.Black)
	for len(strong) > 0 {
		at := strong[len(strong)-1]
		strong = strong[:len(strong)-1]
		edges.SetNRGBA(at%stride-1, at/stride-1, color.NRGBA{255, 255, 255, 255})
		for _, offset := range [...]int{-stride - 1, -stride, -stride + 1, -1, 1, stride - 1, stride, stride + 1} {
			if weak[at+offset] {
				weak[at+offset], strong = false, append(strong, at+offset)
			}
		}
	}
	return edges
}

// sobel returns the gradient of the channel in which it is steepest. The frame's border repeats.
func sobel(frame *image.NRGBA, x, y int) (dx, dy int) {
	row := func(y int) []uint8 { return frame.Pix[min(max(y, 0), frame.Rect.Dy()-1)*frame.Stride:] }
	above, middle, below := row(y-1), row(y), row(y+1)
	for c := range 3 {
		left, centre, right := 4*max(x-1, 0)+c, 4*x+c, 4*min(x+1, frame.Rect.Dx()-1)+c
		column := func(at int) int { return int(above[at]) + 2*int(middle[at]) + int(below[at]) }
		line := func(row []uint8) int { return int(row[left]) + 2*int(row[centre]) + int(row[right]) }
		if gx, gy := column(right)-column(left), line(below)-line(above); abs(gx)+abs(gy) > abs(dx)+abs(dy) {
			dx, dy = gx, gy
		}
	}
	return dx, dy
}

// step returns the offset of the neighbour that lies along a gradient, to the nearest 45°, in OpenCV's fixed point.
func step(dx, dy, stride int) int {
	const one, tan22 = 1 << 15, 13573
	switch x, y := abs(dx), abs(dy)*one; {
	case y < x*tan22:
		return 1
	case y > x*(tan22+2*one):
		return stride
	case (dx < 0) != (dy < 0):
		return stride - 1
	}
	return stride + 1
}
