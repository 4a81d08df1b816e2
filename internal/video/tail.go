package video

import (
	"context"
	"image"
	"math"
	"math/big"
	"slices"

	"cosmos/internal/usage"
)

// Tail calls each with the last n frames of path, oldest first, or with fewer if there are
// fewer. If fps is positive and the frames have times, it takes those nearest to steps of
// 1/fps back from the last. each may keep a frame but not change it.
//
// In a video it seeks, so the cost does not grow with the file.
func Tail(ctx context.Context, path string, n int, fps float64, each func(*image.NRGBA) error) error {
	if n < 1 || n > MaxChosen || math.IsInf(fps, 0) {
		return usage.Errorf("cannot take %d frames of %s at %g a second", n, path, fps)
	}
	// One to spare shows that no earlier frame would have been nearer.
	clip, err := open(ctx, path, func(end *Clip) bool { return len(end.last(n+1, fps)) > n })
	if err != nil {
		return err
	}
	defer clip.Close()
	if err := clip.whole(); err != nil {
		return err
	}
	return clip.Read(ctx, clip.last(n, fps), func(_ int, frame *image.NRGBA) error { return each(frame) })
}

// last returns the indices of the frames that [Tail] takes.
func (c *Clip) last(n int, fps float64) []int {
	var indices []int
	if fps > 0 && c.Timed() {
		step := new(big.Rat).SetFloat64(fps)
		step.Inv(step)
		// Containers round times, so a step may land just short of the first frame.
		earliest := new(big.Rat).SetFloat64(-0.25 / max(c.rate, fps))
		for t := c.exactTime(c.count - 1); len(indices) < n && t.Cmp(earliest) >= 0; t.Sub(t, step) {
			indices = append(indices, c.nearest(t))
		}
	} else {
		for i := range min(n, c.count) {
			indices = append(indices, c.count-1-i)
		}
	}
	slices.Reverse(indices)
	return indices
}
