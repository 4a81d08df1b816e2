package guard

import (
	"image"
	"image/color"
	"slices"
	"testing"
)

// flat returns a frame of one grey.
func flat(w, h int, grey uint8) *image.NRGBA {
	return &image.NRGBA{Pix: slices.Repeat([]byte{grey, grey, grey, 255}, w*h), Stride: 4 * w, Rect: image.Rect(0, 0, w, h)}
}

func TestSampleIsEvenAndBounded(t *testing.T) {
	var s Sample
	frame := flat(1, 1, 0) // reused, as a caller may
	for n := range 1100 {
		frame.SetNRGBA(0, 0, color.NRGBA{uint8(n >> 8), uint8(n), 0, 255})
		s.Add(frame)
		frame.Pix[0] = 99

		var got, want []int
		for _, f := range s.Frames() {
			got = append(got, int(f.Pix[0])<<8|int(f.Pix[1]))
		}
		step := 1
		for n/step >= 32 {
			step *= 2
		}
		for i := 0; i < n; i += step {
			want = append(want, i)
		}
		want = append(want, n)
		if !slices.Equal(got, want) {
			t.Fatalf("of %d frames: got %v, want %v", n+1, got, want)
		}
	}
}

func TestSampleShrinksLargeFrames(t *testing.T) {
	for size, want := range map[image.Point]image.Point{{1280, 704}: {768, 422}, {16, 1536}: {8, 768}, {4000, 1}: {768, 1}, {64, 48}: {64, 48}} {
		var s Sample
		s.Add(flat(size.X, size.Y, 7))
		if got := s.Frames()[0].Rect.Size(); got != want {
			t.Errorf("%v became %v, want %v", size, got, want)
		}
	}
}

func TestSampleLen(t *testing.T) {
	var s Sample
	for n := range 200 {
		if got := len(s.Frames()); got != SampleLen(n) {
			t.Fatalf("%d frames give %d, not %d", n, got, SampleLen(n))
		}
		s.Add(flat(2, 2, 0))
	}
}
