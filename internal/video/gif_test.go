package video

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"
	"math/big"
	"testing"
)

// testGIF is 4x1 pixels. Its frames start at 0, 0.1, 0.3 and 0.35 s, and it ends at 0.4 s.
func testGIF() []byte {
	patch := func(x int, indices ...byte) *image.Paletted {
		palette := color.Palette{color.Transparent, red, green, blue}
		return &image.Paletted{Pix: indices, Stride: len(indices), Rect: image.Rect(x, 0, x+len(indices), 1), Palette: palette}
	}
	var data bytes.Buffer
	must(0, gif.EncodeAll(&data, &gif.GIF{
		Image:    []*image.Paletted{patch(0, 1, 1, 1, 0), patch(1, 2, 0), patch(2, 3), patch(0, 2)},
		Disposal: []byte{gif.DisposalNone, gif.DisposalPrevious, gif.DisposalBackground, gif.DisposalNone},
		Delay:    []int{0, 20, 5, 5},
	}))
	return data.Bytes()
}

func TestGIFComposesItsPatches(t *testing.T) {
	want := [][]color.NRGBA{{red, red, red, white}, {red, green, red, white}, {red, red, blue, white}, {green, red, white, white}}
	clip := must(Open(t.Context(), save(t, "a.gif", testGIF())))
	for _, indices := range [][]int{{0, 1, 2, 3}, {3, 1}} {
		for position, frame := range read(t, clip, indices...) {
			for x, colour := range want[indices[position]] {
				expectColour(t, frame, x, 0, colour, 0)
			}
		}
	}
	if clip.Len() != 4 || clip.Time(1) != 0.1 || clip.Time(3) != 0.35 || clip.Rate() != 10 {
		t.Errorf("%d frames at %v a second, ticks %v", clip.Len(), clip.Rate(), clip.ticks)
	}
}

func TestCutGIFGivesOnlyWhatItHas(t *testing.T) {
	data := testGIF()
	noTrailer := must(Open(t.Context(), save(t, "a.gif", data[:len(data)-1])))
	expectNumbers(t, must(noTrailer.All()), sequence(0, 4))

	clip := must(Open(t.Context(), save(t, "cut.gif", data[:len(data)-3])))
	expectColour(t, read(t, clip, 2)[0], 2, 0, blue, 0)
	_, all := clip.All()
	_, rate := clip.AtRate(8, 0, 0)
	_, times := clip.AtTimes([]*big.Rat{big.NewRat(35, 100)})
	for _, err := range []error{clip.Check([]int{3}), all, rate, times} {
		expectRefusal(t, err, "cut.gif", "cut short", "0 to 2")
	}
}
