package palette

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomColours(seed uint64, n, levels int) []Colour {
	random := rand.New(rand.NewPCG(seed, 0))
	colours := make([]Colour, n)
	for i := range colours {
		colours[i] = Colour{uint8(random.IntN(levels)), uint8(random.IntN(levels)), uint8(random.IntN(levels))}
	}
	return colours
}

func TestFewColoursAreKeptExactly(t *testing.T) {
	for _, n := range []int{1, 2, 13, Size} {
		for _, levels := range []int{7, 256} {
			sample := randomColours(1, n, levels)
			sample = append(sample, slices.Repeat(sample[:1], 1024)...)
			var rgb []byte
			for _, c := range sample {
				rgb = append(rgb, c[:]...)
			}
			p, indices := Fit(sample), make([]byte, len(sample))
			NewDitherer(p).Dither(indices, rgb, len(sample))
			for i, c := range sample {
				if p[indices[i]] != c {
					t.Fatalf("%d colours: %v became %v", n, c, p[indices[i]])
				}
			}
		}
	}
}

func TestNearestIsTheNearest(t *testing.T) {
	p := Fit(randomColours(1, 2000, 200))
	for _, c := range randomColours(2, 2000, 256) {
		want := slices.MinFunc(p, func(a, b Colour) int { return c.distance(a) - c.distance(b) })
		if got := p[p.nearest(c)]; c.distance(got) != c.distance(want) {
			t.Fatalf("nearest to %v is %v, not %v", c, want, got)
		}
	}
}

func TestFitBeatsAGrid(t *testing.T) {
	sample := randomColours(1, 50000, 256)
	p, sum := Fit(sample), 0
	for _, c := range sample {
		sum += c.distance(p[p.nearest(c)])
	}
	// Cubes, if 256 of them could fill the space, would have this error.
	cubes := 3 * math.Pow(256/math.Cbrt(Size), 2) / 12
	if got := float64(sum) / float64(len(sample)); got > cubes {
		t.Errorf("the squared error is %.0f, and that of cubes %.0f", got, cubes)
	}
}

func TestDitheringKeepsTheMean(t *testing.T) {
	p := Palette{{0, 0, 0}, {64, 64, 64}, {128, 128, 128}}
	d, indices := NewDitherer(p), make([]byte, 64)
	for _, level := range []int{16, 31, 33, 48, 100} {
		d.Dither(indices, slices.Repeat([]byte{byte(level)}, 3*64), 8)
		sum := 0
		for _, i := range indices {
			sum += int(p[i][0])
		}
		if sum != 64*level {
			t.Errorf("grey %d is shown as %g", level, float64(sum)/64)
		}
	}
}
