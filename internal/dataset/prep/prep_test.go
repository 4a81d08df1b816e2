package prep

import (
	"context"
	"errors"
	"image"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/usage"
)

func TestResizedByEdges(t *testing.T) {
	for _, c := range []struct {
		width, height, most, least, stride int
		want                               image.Point
	}{
		{1920, 1080, 624, 1, 16, image.Pt(624, 352)},
		{1080, 1920, 624, 1, 16, image.Pt(352, 624)},
		{100, 60, 624, 1, 16, image.Pt(96, 64)},     // never enlarged but by the stride
		{40, 24, 624, 1, 16, image.Pt(32, 32)},      // 2.5 and 1.5 strides both round to 2
		{100, 50, 624, 256, 16, image.Pt(512, 256)}, // enlarged
		{400, 50, 624, 256, 16, image.Pt(624, 80)},  // the longer edge wins
		{5000, 3, 624, 1, 16, image.Pt(624, 16)},
		{33, 15, 0, 0, 0, image.Pt(33, 15)},
	} {
		s := Settings{MaxSize: c.most, MinSize: c.least, Stride: c.stride}
		if got := s.resized(image.Pt(c.width, c.height)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestCropPutsTheSmallerMarginFirst(t *testing.T) {
	frame := black(image.Pt(5, 1))
	for x := range 5 {
		frame.Pix[4*x] = uint8(1 + x)
	}
	for _, want := range [][]uint8{{2, 3}, {1, 2, 3, 4}, {0, 1, 2, 3, 4, 5, 0, 0}} {
		cropped := Settings{Crop: image.Pt(len(want), 1)}.fit(frame)
		for x, level := range want {
			if got := cropped.NRGBAAt(x, 0); got.R != level || got.A != 255 {
				t.Errorf("a crop of %d has %v at %d, want %d", len(want), got, x, level)
			}
		}
	}
}

func TestWindowStarts(t *testing.T) {
	for spare, want := range map[int][]int{80: {0, 20, 40, 60, 80}, 10: {0, 2, 5, 8, 10}, 7: {0}, 0: {0, 0}} {
		if got := windowStarts(spare, len(want)); !slices.Equal(got, want) {
			t.Errorf("%d spare frames: %v, want %v", spare, got, want)
		}
	}
}

func TestPresetsAsEditorsSaveThem(t *testing.T) {
	t.Chdir(t.TempDir())
	read := func(text string) ([]Entry, error) {
		if err := os.WriteFile("a.yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadPreset("a.yaml")
	}
	want := []Entry{{"max-size", "64", 1}, {"mean", "0.1,0.2,0.3", 2}}
	for _, text := range []string{
		"max-size: 64\nmean: [0.1, 0.2, 0.3]",
		"\ufeffMax_Size: '64' # a comment\r\nmean: 0.1,0.2,0.3\r\nformat: 1\r\n---\r\n",
	} {
		if got, err := read(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for text, words := range map[string]string{
		"format: 2":                "upgrade",
		"size: {w: 1}":             "not nested",
		"fps: 1\nfps: 2":           "line 1 too",
		"max-size: 1\nmax_size: 2": "a.yaml:2: max-size is given on line 1 too",
		"fps: 1\n---\nstride: 2":   "second document",
		"just words":               "key: value",
	} {
		if _, err := read(text); !usage.Is(err) || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, spoil := range map[string]func(*Settings){
		"fps":        func(s *Settings) { s.FPS = math.NaN() },
		"count":      func(s *Settings) { s.Count = -1 },
		"max-frames": func(s *Settings) { s.MaxFrames = 9 },
		"min-size":   func(s *Settings) { s.MaxSize, s.MinSize = 64, 65 },
		"stride":     func(s *Settings) { s.Size, s.Stride = image.Pt(8, 8), 8 },
		"crop":       func(s *Settings) { s.Crop = image.Pt(8, 0) },
		"filter":     func(s *Settings) { s.Filter = "nearest" },
		"windows":    func(s *Settings) { s.Windows = 2 },
		"brightness": func(s *Settings) { s.Brightness = []float64{1, math.Inf(1)} },
		"mean":       func(s *Settings) { s.Mean = []float64{0, 0} },
		"std":        func(s *Settings) { s.Std = []float64{1, 0, 1} },
		"batch-size": func(s *Settings) { s.BatchSize = 0 },
	} {
		s := Defaults()
		spoil(&s)
		if err := s.Check(); !usage.Is(err) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestInterruptedRunLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	encoded := 0
	j := Job{
		Settings: Defaults(), Folder: dir + "/out",
		Inputs: slices.Repeat([]Input{{Blank: Extent{image.Pt(8, 8), 1}}}, 50),
		Scale:  8,
		Encode: func(context.Context, tensor.Tensor) (tensor.Tensor, error) {
			encoded++
			if encoded == 2 {
				cancel()
			}
			return tensor.New(tensor.F32, 1, 1, 1, 2), nil
		},
	}
	_, err := j.Run(ctx)
	if left, _ := os.ReadDir(dir); !errors.Is(err, context.Canceled) || encoded != 2 || len(left) > 0 {
		t.Errorf("%v after %d samples, leaving %v", err, encoded, left)
	}
}
