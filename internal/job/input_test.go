package job

import (
	"fmt"
	"image"
	"image/color"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
)

// The bench's in.gif has 15 frames at 10 a second.
func TestWhichFramesAreTheContext(t *testing.T) {
	newBench(t)
	for config, want := range map[string]string{
		"{fps: 5}":                                       "[6 8 10 12 14] [0.6 0.8 1 1.2 1.4]",
		"{fps: 5, resample: off}":                        "[10 11 12 13 14] [1 1.1 1.2 1.3 1.4]",
		"{fps: 5, context-first: on}":                    "[0 2 4 6 8] [0 0.2 0.4 0.6 0.8]",
		"{fps: 5, video-end: 1}":                         "[1 3 5 7 9] [0.1 0.3 0.5 0.7 0.9]",
		"{fps: 10, video-start: 0.3, context-first: on}": "[3 4 5 6 7] [0.3 0.4 0.5 0.6 0.7]",
		"{fps: 10, video-start: 0.2, video-end: 1.1, time-window: 1/3}": "[4 5 6 7 8] [0.4 0.5 0.6 0.7 0.8]",
	} {
		input := must(input.ReadOne(t.Context(), resolve(settings.Video2World, "video: in.gif", config)))
		if got := fmt.Sprint(input.Indices, input.Times); got != want {
			t.Errorf("%s gives %s, want %s", config, got, want)
		}
		for i, frame := range input.Frames {
			if int(frame.Pix[0]) != 10*input.Indices[i] {
				t.Errorf("%s: frame %d has level %d", config, input.Indices[i], frame.Pix[0])
			}
		}
	}
}

func TestSizeFollowsTheInput(t *testing.T) {
	newBench(t)
	for _, c := range []struct {
		shape  image.Point
		config string
		want   string
	}{
		{image.Pt(60, 90), "{}", "(704,960)"},
		{image.Pt(108, 192), "{resolution: 480}", "(432,768)"},
		{image.Pt(50, 51), "{}", "(960,960)"},
		{image.Pt(300, 10), "{}", "(1280,704)"},
		{image.Pt(60, 90), `{aspect: "16:9"}`, "(1280,704)"},
		{image.Pt(60, 90), "{width: 640}", "(640,704)"},
		{image.Pt(60, 90), "{width: 352, aspect: auto}", "(352,480)"},
	} {
		must(0, imaging.Save(imaging.New(c.shape.X, c.shape.Y, color.White), "in.png"))
		layer := must(settings.Parse("", []byte(c.config))).Layer
		given := settings.Layer{{Key: "prompt", Values: []string{"a"}}, {Key: "image", Values: []string{"in.png"}}}
		s := must(settings.Request{Task: settings.Video2World, Layers: []settings.Layer{given, layer}}.Resolve())
		input, planned := must(input.ReadOne(t.Context(), s)), must(input.Measure(t.Context(), s))
		read := input.Sized(s)
		for _, got := range []image.Point{input.Frames[0].Rect.Size(), {planned.Width, planned.Height}, {read.Width, read.Height}} {
			if got.String() != c.want {
				t.Errorf("%v with %s gives %v, want %s", c.shape, c.config, got, c.want)
			}
		}
		if old := planned.WithDefaults(1); c.config == "{}" && (old.Width != 1280 || old.Height != 704 || old.NeedsShape()) {
			t.Errorf("%v was %dx%d in format 1", c.shape, old.Width, old.Height)
		}
	}
}

func TestPadKeepsTheWholeInput(t *testing.T) {
	frame := input.Fit(imaging.New(10, 20, color.White), settings.Settings{Fit: settings.Pad, Width: 64, Height: 32})
	for x := range 64 {
		if top, bottom := frame.NRGBAAt(x, 0), frame.NRGBAAt(x, 31); top != bottom || top.A != 255 || (top.R == 255) != (x >= 24 && x < 40) {
			t.Errorf("column %d is %v to %v", x, top, bottom)
		}
	}
}

func TestWindowsWithTheSameFramesAreKnown(t *testing.T) {
	newBench(t)
	got := input.FirstWindows(t.Context(), resolve(settings.Video2World, "{video: in.gif, fps: 10, video-end: 0.7, time-window: 0/6}")) // There is room for three.
	if fmt.Sprint(got) != "[0 0 2 2 4 4]" {
		t.Errorf("the first windows with the same frames are %v", got)
	}
}
