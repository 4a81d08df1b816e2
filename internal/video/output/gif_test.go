package output

import (
	"bytes"
	"image"
	"image/color/palette"
	"image/draw"
	stdgif "image/gif"
	"math"
	"slices"
	"testing"
)

func TestGIF(t *testing.T) {
	t.Chdir(t.TempDir())
	want := clip(256, 160, 16) // more pixels than the palette is fitted to
	got, err := stdgif.DecodeAll(bytes.NewReader(read(t, write(t, "a.gif", Options{FPS: 16, Settings: []byte("seed: 1")}, want...))))
	check(t, err)
	if delays := slices.Repeat([]int{6, 7, 6, 6}, 4); got.LoopCount != 0 || !slices.Equal(got.Delay, delays) {
		t.Fatalf("loop count %d and delays %v, want 0 (forever) and %v", got.LoopCount, got.Delay, delays)
	}
	fixed := image.NewPaletted(want[0].Rect, palette.Plan9)
	draw.FloydSteinberg.Draw(fixed, fixed.Rect, want[0], image.Point{})
	if ours, std := rmse(got.Image[0], want[0]), rmse(fixed, want[0]); ours > std/2 {
		t.Errorf("off by %.2f levels, where image/gif's default is off by %.2f", ours, std)
	}
	for i, frame := range got.Image {
		if still := 8 * frame.Stride; !slices.Equal(frame.Pix[still:], got.Image[0].Pix[still:]) {
			t.Errorf("the background flickers in frame %d", i)
		}
		if r, g, b, _ := frame.At(8*i, 0).RGBA(); r&g&b != 0xffff {
			t.Errorf("the white square is not at its place in frame %d", i)
		}
	}
}

func TestGIFKeepsTime(t *testing.T) {
	for _, fps := range []float64{0.1, 10, 16, 24, 30000.0 / 1001, 49.9, 50, 60, 240} {
		var total int
		for i := range 1000 {
			delay := gifDelay(i, fps)
			total += delay
			if delay == 1 || delay == 0 && (fps <= 50 || i == 0) || math.Abs(float64(total)-100*float64(i+1)/fps) > 2 {
				t.Fatalf("%g fps: frame %d lasts %d and ends at %d", fps, i, delay, total)
			}
		}
	}
}

func BenchmarkGIF(b *testing.B) {
	frames := clip(1280, 704, 9)
	for path := b.TempDir() + "/a.gif"; b.Loop(); {
		write(b, path, Options{FPS: 16}, frames...)
	}
}
