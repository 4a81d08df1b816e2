package output

import (
	"image"
	"image/color"
	"testing"
)

func TestContactSheet(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		frames, columns   int
		size, cell, sheet image.Point
		want              []int
	}{
		{1, 1, image.Pt(16, 8), image.Pt(16, 8), image.Pt(24, 16), []int{0}},
		{5, 3, image.Pt(20, 960), image.Pt(10, 480), image.Pt(46, 972), []int{0, 1, 2, 3, 4}},
		{93, 4, image.Pt(16, 8), image.Pt(16, 8), image.Pt(84, 40), []int{0, 8, 16, 25, 33, 41, 50, 58, 66, 75, 83, 92}},
	} {
		w, err := ContactSheet(t.Context(), "sheet.png", Options{Frames: c.frames, Settings: []byte("seed: 1")})
		check(t, err)
		for i := range c.frames {
			check(t, w.Add(flat(c.size.X, c.size.Y, color.NRGBA{uint8(i), 200, 0, 255})))
		}
		_, err = w.Commit()
		check(t, err)
		got := decode(t, "sheet.png")
		if got.Bounds().Max != c.sheet {
			t.Errorf("%d frames: the sheet is %v, want %v", c.frames, got.Bounds().Max, c.sheet)
		}
		for i, want := range c.want {
			last := got.At((i%c.columns+1)*(c.cell.X+sheetGap)-1, (i/c.columns+1)*(c.cell.Y+sheetGap)-1)
			if last != (color.RGBA{uint8(want), 200, 0, 255}) {
				t.Errorf("%d frames: cell %d shows %v, want frame %d", c.frames, i, last, want)
			}
		}
	}
	if got, err := Settings("sheet.png"); string(got) != "seed: 1" {
		t.Errorf("the settings are %q, %v", got, err)
	}
	for _, path := range []string{"a.gif", "a.mp4", "a/"} {
		_, err := ContactSheet(t.Context(), path, Options{Frames: 5})
		wantUsage(t, err, "one picture")
		wantUsage(t, CheckSheet(path), "one picture")
	}
}
