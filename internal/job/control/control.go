// Package control computes the control videos that can be had from a video alone: its edges, and its blur.
//
// NVIDIA trained on OpenCV's results, so these follow OpenCV and not the resize package. Frames are opaque, have
// their origin at 0,0, and are already at the model's size.
// Reference: AddControlInputEdge and AddControlInputBlur in NVIDIA's cosmos-framework.
package control

import (
	"image"
	"math"
)

// A Preset is a strength of [Edges] and of [Blur].
type Preset struct {
	low, high              int // Canny's thresholds
	preShrink, finalShrink int // the blur's factors
}

// Presets has NVIDIA's presets, by name. Its default is medium.
var Presets = map[string]Preset{
	"very_low":  {20, 50, 1, 4},
	"low":       {50, 100, 4, 4},
	"medium":    {100, 200, 2, 10},
	"high":      {200, 300, 1, 16},
	"very_high": {300, 400, 4, 16},
}

// BlurPreset returns a strength of [Blur]. In [Presets], as in NVIDIA's first releases, very_low blurs more than low, and high
// more than very_high, because the filter smooths less on a shrunken frame. NVIDIA has since put them in order by swapping those pairs.
func BlurPreset(name string, ordered bool) Preset {
	swapped := map[string]string{"very_low": "low", "low": "very_low", "high": "very_high", "very_high": "high"}[name]
	if ordered && swapped != "" {
		name = swapped
	}
	return Presets[name]
}

// Edges returns a frame's edges, white on black.
func Edges(frame *image.NRGBA, p Preset) *image.NRGBA { return canny(frame, p.low, p.high) }

// Blur returns a frame with its colours and none of its detail.
func Blur(frame *image.NRGBA, p Preset) *image.NRGBA {
	size := frame.Rect.Size()
	small := resize(frame, shrink(size, p.preShrink), area)
	scale := float64(max(small.Rect.Dx(), small.Rect.Dy())) / 720 // the filter was tuned at this side
	diameter := int(math.RoundToEven(30 * scale))
	smooth := resize(bilateral(small, max(diameter/2, 1), max(150*scale, 1), max(100*scale, 1)), size, linear)
	return resize(resize(smooth, shrink(size, p.finalShrink), cubic), size, cubic)
}

func shrink(size image.Point, factor int) image.Point {
	return image.Pt(max(size.X/factor, 1), max(size.Y/factor, 1))
}

func abs(n int) int { return max(n, -n) }
