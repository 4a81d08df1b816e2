package control

import (
	"image"
	"testing"

	"github.com/disintegration/imaging"
)

// load reads a file of tools/fixtures_control.py.
func load(t *testing.T, name string) *image.NRGBA {
	img, err := imaging.Open("testdata/" + name + ".png")
	if err != nil {
		t.Fatal(err)
	}
	return imaging.Clone(img)
}

// compare returns the largest and the mean difference in levels.
func compare(t *testing.T, got, want *image.NRGBA) (largest int, mean float64) {
	if got.Rect != want.Rect {
		t.Fatalf("size %v, want %v", got.Rect, want.Rect)
	}
	for i := range got.Pix {
		difference := abs(int(got.Pix[i]) - int(want.Pix[i]))
		largest, mean = max(largest, difference), mean+float64(difference)/float64(len(got.Pix)/4*3)
	}
	return largest, mean
}

func TestEdgesAreOpenCVs(t *testing.T) {
	for name, preset := range Presets {
		if largest, mean := compare(t, Edges(load(t, "frame"), preset), load(t, "edge-"+name)); largest > 0 {
			t.Errorf("%s: %.2g of the pixels differ", name, mean/255)
		}
	}
}

// OpenCV resizes in fixed point, so each of the five stages may round the other way.
func TestBlurIsOpenCVs(t *testing.T) {
	for name, preset := range Presets {
		largest, mean := compare(t, Blur(load(t, "frame"), preset), load(t, "blur-"+name))
		t.Logf("%s: %d levels at most, and %.2f on average", name, largest, mean)
		if largest > 2 || mean > 0.3 {
			t.Fail()
		}
	}
}

// The later stages of Blur hide much of this one.
func TestBilateralIsOpenCVs(t *testing.T) {
	if largest, _ := compare(t, bilateral(load(t, "frame"), 6, 60, 4), load(t, "bilateral")); largest > 1 {
		t.Errorf("%d levels apart", largest)
	}
}

func TestBlurStrengthsAreInOrder(t *testing.T) {
	for name, earlier := range map[string]string{"very_low": "low", "low": "very_low", "medium": "medium", "high": "very_high", "very_high": "high"} {
		if BlurPreset(name, true) != Presets[earlier] || BlurPreset(name, false) != Presets[name] {
			t.Errorf("%s is not what was once called %s", name, earlier)
		}
	}
}
