package video

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSteps(t *testing.T) {
	folder := &Clip{name: "folder", count: 20}
	for _, c := range []struct {
		clip      *Clip
		selection Selection
		want      []int
	}{
		{steady(3, 25), Selection{FPS: 10}, []int{0, 1, 2}},
		{steady(9, 30), Selection{FPS: 10, Resample: true}, []int{2, 5, 8}},
		{steady(9, 30), Selection{FPS: 10, Resample: true, FromStart: true}, []int{0, 3, 6}},
		{steady(3, 10), Selection{FPS: 30, Resample: true}, []int{0, 0, 1, 1, 1, 2, 2}},
		{steady(30, 10), Selection{Start: 1, End: 1.3}, []int{10, 11, 12}},
		{steady(30, 10), Selection{Start: 2.75, End: 99}, []int{28, 29}},
		{steady(90, 30), Selection{Start: 1, End: 1.3, FPS: 10, Resample: true}, []int{32, 35, 38}},
		{steady(90, 30), Selection{Start: 1, End: 1.3, FPS: 10, Resample: true, FromStart: true}, []int{30, 33, 36}},
		{folder, Selection{Start: 1, End: 2, FPS: 4, Resample: true}, []int{4, 5, 6, 7}},
	} {
		q := must(c.selection.of(c.clip))
		expectNumbers(t, q.Indices(0, q.Len()), c.want)
	}
	_, err := Selection{Start: 3}.of(steady(30, 10))
	expectRefusal(t, err, "no frames", "2.9 s")

	cut := steady(30, 10)
	cut.cut = true
	must(Selection{End: 2}.of(cut))
	_, err = Selection{End: 4}.of(cut)
	expectRefusal(t, err, "cut short")
}

func TestOrderOfNamesWithPoints(t *testing.T) {
	for _, names := range [][]string{
		{"0", "0.125", "0.25", "0.5", "1.0", "1.0625", "10"},
		{"t1_left", "t1.25_left", "t1.5_left"},
		{"0.05", "0.10", "0.125", "0.5"},
		{"take1.8", "take1.9", "take1.10", "take1.11", "take2.1"},
		{"1305031102.175304", "1305031102.21", "1305031102.243211"},
	} {
		dir := t.TempDir()
		for i, name := range names {
			check(t, os.WriteFile(filepath.Join(dir, name+".png"), encodePNG(numbered(i)), 0o666))
		}
		expectNumbers(t, numbers(must(tail(t, dir, 99, 0))), sequence(0, len(names)))
	}
}

func TestNoPictureInAFolderIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	for name, data := range map[string]string{"1.png": string(encodePNG(numbered(1))), "2.pgm": "P5\n1 1\n255\n\x40", "3.exr": "v/1\x01"} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o666))
	}
	if grey := read(t, must(Open(t.Context(), dir)), 1)[0].Pix[0]; grey != 0x40 {
		t.Errorf("the PGM file has level %d", grey)
	}
	_, err := tail(t, dir, 1, 0)
	expectRefusal(t, err, "3.exr", "EXR")
	if n := must(Selection{Path: dir, Plain: true}.Open(t.Context())).Len(); n != 1 {
		t.Errorf("a record of format 1 would see %d frames", n)
	}
}
