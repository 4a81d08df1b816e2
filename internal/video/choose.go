package video

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"sort"

	"cosmos/internal/sys/usage"
)

// Check returns a usage error if the clip lacks a frame at one of indices.
func (c *Clip) Check(indices []int) error {
	for _, i := range indices {
		if i >= c.count && c.cut {
			return c.whole()
		}
		if i < 0 || i >= c.count {
			return usage.Errorf("frame %d is out of range: the last frame of %s is %d", i, c.name, c.count-1)
		}
	}
	return nil
}

// All returns the index of every frame.
func (c *Clip) All() ([]int, error) { return c.Uniform(c.count) }

// Uniform returns n indices spread evenly from the first frame to the last, rounded
// down. They repeat if n exceeds the clip's length.
func (c *Clip) Uniform(n int) ([]int, error) {
	if err := cmp.Or(c.whole(), c.checkChosen(float64(n))); err != nil {
		return nil, err
	}
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i * (c.count - 1) / max(n-1, 1)
	}
	return indices, nil
}

// AtRate returns 4k+1 indices, at least 5, that span the clip at about fps frames a
// second. It repeats the last until there are more than minFrames, rounded up to a multiple
// of 4, and keeps only the first 1 + maxFrames, rounded down to one. Zero is no bound.
func (c *Clip) AtRate(fps float64, minFrames, maxFrames int) ([]int, error) {
	if err := cmp.Or(c.whole(), c.timed()); err != nil {
		return nil, err
	}
	spread := max(math.Floor(float64(c.count)/c.rate*fps/4)*4+1, 5)
	n := max(spread, math.Ceil(float64(minFrames)/4)*4+1)
	if maxFrames > 0 {
		n = min(n, float64(maxFrames/4*4+1))
	}
	if err := c.checkChosen(n); err != nil {
		return nil, err
	}
	end := c.count - 1
	if fps == c.rate {
		end = c.count / 4 * 4 // so that no frame is skipped; it may be one past the last
	}
	indices := make([]int, int(n))
	for i := range indices {
		at := linspace(float32(end), spread, min(float64(i), spread-1))
		indices[i] = min(int(math.RoundToEven(float64(at))), c.count-1)
	}
	return indices, nil
}

// linspace returns torch.linspace(0, end, n)[i]. Its float32 errors decide near-ties,
// and the conversions keep the compiler from fusing them away.
func linspace(end float32, n, i float64) float32 {
	step := end / float32(n-1)
	if i < math.Floor(n/2) {
		return step * float32(i)
	}
	return end - float32(step*float32(n-1-i))
}

// AtTimes returns the frame that starts nearest to each time, the earlier of two that tie.
// Times are seconds from the first frame. One that is well past the last is refused.
func (c *Clip) AtTimes(times []*big.Rat) ([]int, error) {
	if err := c.timed(); err != nil {
		return nil, err
	}
	last := c.Time(c.count - 1)
	indices := make([]int, len(times))
	for i, t := range times {
		seconds, _ := t.Float64()
		if c.cut && seconds > last {
			return nil, c.whole()
		}
		if seconds < 0 || seconds >= last+max(0.5, 1/c.rate) {
			return nil, usage.Errorf("time %g is out of range: the last frame of %s is at %.6g s", seconds, c.name, last)
		}
		indices[i] = c.nearest(t)
	}
	return indices, nil
}

func (c *Clip) nearest(t *big.Rat) int {
	twice := new(big.Rat).Add(t, t)
	return sort.Search(c.count-1, func(i int) bool {
		sum := c.exactTime(i)
		return sum.Add(sum, c.exactTime(i+1)).Cmp(twice) >= 0
	})
}

// whole refuses a clip whose end is missing.
func (c *Clip) whole() error {
	if c.cut {
		return damaged(c.name, fmt.Sprintf("only frames 0 to %d can be read", c.count-1))
	}
	return nil
}

func (c *Clip) timed() error {
	if !c.Timed() {
		return usage.Errorf("%s has no frame rate or times; choose its frames by index or count", c.name)
	}
	return nil
}

func (c *Clip) checkChosen(n float64) error {
	if !(n >= 1 && n <= MaxChosen) {
		return usage.Errorf("cannot take %.0f frames of %s: the limit is 1 to %d at once", n, c.name, MaxChosen)
	}
	return nil
}
