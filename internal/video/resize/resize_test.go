package resize_test

import (
	"encoding/json"
	"fmt"
	"image"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"

	"cosmos/internal/video/resize"
)

type method func(img *image.NRGBA, w, h int) *image.NRGBA

func scaling(filter resize.Filter) method {
	return func(img *image.NRGBA, w, h int) *image.NRGBA { return resize.Scale(img, w, h, filter) }
}

var methods = map[string]method{
	"stretch":  resize.Stretch,
	"crop":     resize.Crop,
	"bicubic":  scaling(resize.Bicubic),
	"bilinear": scaling(resize.Bilinear),
}

func levels(bytes []byte) []float32 {
	values := make([]float32, len(bytes))
	for i, level := range bytes {
		values[i] = float32(level)
	}
	return values
}

func expectClose(t *testing.T, name string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", name, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			t.Errorf("%s: value %d is %v, want %v", name, i, got[i], want[i])
			return
		}
	}
}

// The reference values come from tools/fixtures_resize.py.
func TestAgreesWithPillowAndTorchvision(t *testing.T) {
	data, err := os.ReadFile("testdata/reference.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		From, To image.Point
		RGB      []byte
		Want     map[string][]byte
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c.From, c.To), func(t *testing.T) {
			img, w, h := resize.Round(levels(c.RGB), c.From.X, c.From.Y), c.To.X, c.To.Y
			for name, method := range methods {
				// One level: a sum near a half may round either way.
				want := resize.Round(levels(c.Want[name]), w, h)
				expectClose(t, name, levels(method(img, w, h).Pix), levels(want.Pix), 1)
			}
		})
	}
}

func TestSameSizeIsIdentity(t *testing.T) {
	img := image.NewNRGBA(image.Rect(0, 0, 49, 7))
	for name, method := range methods {
		if method(img, 49, 7) != img {
			t.Errorf("%s made a new frame", name)
		}
	}
}

func TestSliversTakeLittleMemory(t *testing.T) {
	const long, side = 60000, 256
	want := resize.Round(slices.Repeat([]float32{10, 120, 250}, side*side), side, side)
	for _, size := range []image.Point{{1, long}, {long, 1}} {
		img := resize.Round(slices.Repeat([]float32{10, 120, 250}, long), size.X, size.Y)
		for name, method := range methods {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got := method(img, side, side)
			runtime.ReadMemStats(&after)
			// A frame of long x side pixels would take 61 MB.
			if used := after.TotalAlloc - before.TotalAlloc; used > 30e6 {
				t.Errorf("%s of %v allocated %d bytes", name, size, used)
			}
			expectClose(t, name, levels(got.Pix), levels(want.Pix), 0)
		}
	}
}
