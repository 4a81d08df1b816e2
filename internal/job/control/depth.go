package control

import (
	"image"
	"math"
)

const maxSample = math.MaxUint16

// A DepthHistogram counts each sample of 16 bits in a clip.
type DepthHistogram [maxSample + 1]int

// Add counts a frame's samples.
func (h *DepthHistogram) Add(frame *image.Gray16) {
	for y := frame.Rect.Min.Y; y < frame.Rect.Max.Y; y++ {
		for x := frame.Rect.Min.X; x < frame.Rect.Max.X; x++ {
			h[frame.Gray16At(x, y).Y]++
		}
	}
}

// extent returns the least and the greatest of the samples from one value to another, without some share of the least.
func (h *DepthHistogram) extent(from, to int, outliers float64) (least, greatest int) {
	total := 0
	for sample := from; sample <= to; sample++ {
		if h[sample] > 0 {
			total, greatest = total+h[sample], sample
		}
	}
	least = from
	for below := h[least]; least < greatest && float64(below) <= outliers*float64(total); below += h[least] {
		least++
	}
	return least, greatest
}

// FillsRange reports whether the samples come near the largest that there can be, as those of a normalised clip do.
func (h *DepthHistogram) FillsRange() bool {
	_, greatest := h.extent(1, maxSample-1, 0)
	return greatest > maxSample/16*15
}

// A DepthScale has a level of grey for each sample. NVIDIA's depth controls are the inverse depth that Video
// Depth Anything gives, scaled so that the nearest point of the whole clip is white and the farthest is black.
type DepthScale [maxSample + 1]uint8

// Distance returns the scale for samples that grow with the distance. Sensors write the least or the greatest sample where they
// have no reading, and those become black. The nearest thousandth becomes white, so that a few stray readings do not darken the rest.
func (h *DepthHistogram) Distance() *DepthScale {
	near, far := h.extent(1, maxSample-1, 0.001)
	scale := new(DepthScale)
	for sample := 1; sample <= far; sample++ {
		scale[sample] = between(1/float64(sample), 1/float64(far), 1/float64(near))
	}
	return scale
}

// Inverse returns the scale for samples that grow with nearness.
func (h *DepthHistogram) Inverse() *DepthScale {
	far, near := h.extent(0, maxSample, 0)
	scale := new(DepthScale)
	for sample := range scale {
		scale[sample] = between(float64(sample), float64(far), float64(near))
	}
	return scale
}

func between(x, black, white float64) uint8 {
	if black == white {
		return 128
	}
	return level(float32(255 * (x - black) / (white - black)))
}

// Levels returns a frame as the model takes it.
func (s *DepthScale) Levels(frame *image.Gray16) *image.NRGBA {
	out := image.NewNRGBA(image.Rectangle{Max: frame.Rect.Size()})
	for y := range out.Rect.Dy() {
		for x := range out.Rect.Dx() {
			grey := s[frame.Gray16At(frame.Rect.Min.X+x, frame.Rect.Min.Y+y).Y]
			copy(out.Pix[out.PixOffset(x, y):], []uint8{grey, grey, grey, 255})
		}
	}
	return out
}
