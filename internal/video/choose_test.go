package video

import (
	"context"
	"flag"
	"image"
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// steady returns a clip of n numbered frames at a constant rate.
func steady(n int, rate int64) *Clip {
	c := &Clip{name: "clip", source: new(counter), count: n, tick: big.NewRat(1, rate), rate: float64(rate)}
	for i := range int64(n) {
		c.ticks = append(c.ticks, 1000+i)
	}
	return c
}

// A counter is a source of numbered frames that records which it was asked for.
type counter struct{ decoded []int }

func (c *counter) read(_ context.Context, indices []int, each func(*image.NRGBA) error) error {
	for _, i := range indices {
		c.decoded = append(c.decoded, i)
		if err := each(numbered(i)); err != nil {
			return err
		}
	}
	return nil
}

func TestReadKeepsTheOrderAndDecodesOnce(t *testing.T) {
	check(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(r *rapid.T) {
		clip, indices := steady(12, 25), rapid.SliceOf(rapid.IntRange(0, 11)).Draw(r, "indices")
		var got []int
		err := clip.Read(t.Context(), indices, func(position int, frame *image.NRGBA) error {
			if position != len(got) {
				r.Fatalf("position %d came after %d frames", position, len(got))
			}
			got = append(got, numberOf(frame))
			return nil
		})
		decoded := clip.source.(*counter).decoded
		if err != nil || !slices.Equal(got, indices) || !slices.Equal(decoded, slices.Compact(slices.Sorted(slices.Values(indices)))) {
			r.Fatalf("decoded %v and gave %v, error %v", decoded, got, err)
		}
	})
}

func TestUniform(t *testing.T) {
	expectNumbers(t, must(steady(50, 25).Uniform(4)), []int{0, 16, 32, 49})
	expectNumbers(t, must(steady(2, 25).Uniform(4)), []int{0, 0, 0, 1})
	expectNumbers(t, must(steady(50, 25).Uniform(1)), []int{0})
	_, err := steady(50, 25).Uniform(MaxChosen + 1)
	expectRefusal(t, err, "limit")
}

// The spreads are torch.linspace(0, last, n).round().
func TestAtRate(t *testing.T) {
	expectNumbers(t, must(steady(40, 20).AtRate(5, 0, 0)), []int{0, 5, 10, 15, 20, 24, 29, 34, 39})
	expectNumbers(t, must(steady(40, 20).AtRate(5, 0, 7)), []int{0, 5, 10, 15, 20})
	expectNumbers(t, must(steady(11, 20).AtRate(1, 0, 0)), []int{0, 2, 5, 8, 10})
	expectNumbers(t, must(steady(11, 20).AtRate(1, 5, 0)), []int{0, 2, 5, 8, 10, 10, 10, 10, 10})
	expectNumbers(t, must(steady(11, 20).AtRate(20, 0, 0)), sequence(0, 9))
	expectNumbers(t, must(steady(4, 20).AtRate(20, 0, 0)), []int{0, 1, 2, 3, 3})
	expectNumbers(t, must(steady(4, 20).AtRate(1e300, 0, 4)), []int{0, 0, 0, 0, 0})
	_, err := steady(4, 20).AtRate(1e300, 0, 0)
	expectRefusal(t, err, "limit")
	// Exactly 28.5, which float32 rounds the other way.
	expectNumbers(t, must(steady(115, 30).AtRate(8, 0, 0))[7:8], []int{29})
}

func TestAtTimes(t *testing.T) {
	at := func(c *Clip, text string) ([]int, error) {
		seconds, _ := new(big.Rat).SetString(text)
		return c.AtTimes([]*big.Rat{seconds})
	}
	for text, want := range map[string]int{"0": 0, "0.14": 3, "0.1400001": 4, "1.96": 49, "2.2": 49} {
		expectNumbers(t, must(at(steady(50, 25), text)), []int{want})
	}
	_, err := at(steady(50, 25), "2.96")
	expectRefusal(t, err, "2.96", "1.96 s")
	_, err = at(&Clip{name: "folder", count: 3}, "0")
	expectRefusal(t, err, "folder has no frame rate")
}
