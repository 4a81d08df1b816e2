package video

import (
	"fmt"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/disintegration/imaging"
)

// ramp returns a picture whose 64 columns rise from 0 to top.
func ramp(top int) *image.Gray16 {
	img := image.NewGray16(image.Rect(0, 0, 64, 32))
	for x := range 64 {
		fill(img, image.Rect(x, 0, x+1, 32), color.Gray16{uint16(x * top / 63)})
	}
	return img
}

func expectRamp(t *testing.T, path string, top, tolerance int) {
	t.Helper()
	clip := must(Open(t.Context(), path))
	frame := read(t, clip, 0)[0]
	check(t, clip.ReadGrey(t.Context(), []int{clip.Len() - 1, 0}, func(_ int, grey *image.Gray16) error {
		for x := range 64 {
			got, want := int(grey.Gray16At(x, 9).Y), x*top/63
			if max(got-want, want-got) > tolerance {
				return fmt.Errorf("column %d is %d, want %d", x, got, want)
			}
			level := uint8(want >> 8)
			expectColour(t, frame, x, 9, color.NRGBA{level, level, level, 255}, 1)
		}
		return nil
	}))
}

func TestDeepGreyPicturesKeepTheirSamples(t *testing.T) {
	millimetres := ramp(3000)
	for name, data := range map[string][]byte{
		"png": encodePNG(millimetres), "tiff": encode(millimetres, imaging.TIFF), "pgm": append([]byte("P5 64 32 65535\n"), millimetres.Pix...),
	} {
		t.Run(name, func(t *testing.T) { expectRamp(t, save(t, name, data), 3000, 0) })
	}
}

func TestDeepGreyVideoHasTheFullRange(t *testing.T) {
	t.Parallel()
	const raw = "-f rawvideo -s 64x32 -i - "
	expectRamp(t, runFFmpeg(t, slices.Repeat(ramp(3000).Pix, 3), "-pix_fmt gray16be "+raw+"-c:v ffv1", "depth.mkv"), 3000, 0)

	// This is how LeRobot stores depth. The tolerance is two of the 4,096 steps, since both scales are rounded.
	const hevc = "-c:v libx265 -pix_fmt gray12le -x265-params lossless=1:log-level=none:range=limited"
	expectRamp(t, runFFmpeg(t, slices.Repeat(ramp(4095).Pix, 3), "-pix_fmt gray12be "+raw+hevc, "depth.mp4"), 65535, 32)
}

func TestReadGreyRefusesOtherFrames(t *testing.T) {
	shallow := save(t, "1.png", encodePNG(card(64, 32)))
	if must(Open(t.Context(), shallow)).DeepGrey() {
		t.Error("a colour picture is taken for deep grey")
	}
	check(t, os.WriteFile(filepath.Join(filepath.Dir(shallow), "0.png"), encodePNG(ramp(3000)), 0o666))
	err := must(Open(t.Context(), filepath.Dir(shallow))).ReadGrey(t.Context(), []int{0, 1}, func(int, *image.Gray16) error { return nil })
	expectRefusal(t, err, "1.png", "16-bit grey")
}
