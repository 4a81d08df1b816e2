package input

import (
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// saveFrames writes a folder of pictures in the working directory.
func saveFrames(folder string, n int, paint func(i int) image.Image) {
	must(0, os.Mkdir(folder, 0o777))
	for i := range n {
		file := must(os.Create(fmt.Sprintf("%s/%d.png", folder, i)))
		must(0, png.Encode(file, paint(i)))
		file.Close()
	}
}

// grey paints frame i at level 10 i.
func grey(i int) image.Image { return imaging.New(32, 32, color.Gray{uint8(10 * i)}) }

// read measures and reads a job of Cosmos 3, whose keys are given as YAML.
func read(t *testing.T, task settings.Task, keys string) (s settings.Settings, in Input, err error) {
	file := must(settings.Parse("job", []byte("{prompt: p, model: cosmos3-nano, "+keys+"}")))
	asked, err := settings.Request{Task: task, Layers: []settings.Layer{file.Layer}}.Resolve()
	if err == nil {
		s, err = Measure(t.Context(), asked)
	}
	if err != nil {
		return s, in, err
	}
	if like := SizedLike(asked, s); len(like.Differences(s)) > 0 || like.ActionWidth != s.ActionWidth {
		t.Errorf("%s: a job sized like it differs in %v, with actions of %d values", keys, like.Differences(s), like.ActionWidth)
	}
	checked := Check(t.Context(), s)
	if in, err = ReadOne(t.Context(), s); fmt.Sprint(checked) != fmt.Sprint(err) {
		t.Errorf("%s: a dry run says %v, and the run %v", keys, checked, err)
	}
	return s, in, err
}

func TestTheInputGivesTheLength(t *testing.T) {
	t.Chdir(t.TempDir())
	saveFrames("clip", 23, grey)
	must(0, os.WriteFile("actions.csv", []byte(strings.Repeat("0.5,0.5\n", 37)), 0o666))
	for _, c := range []struct {
		task settings.Task
		keys string
		want int
	}{
		{settings.Action, "mode: inverse, domain: av, video: clip", 23},
		{settings.Action, "mode: inverse, domain: av, video: clip, horizon: 60", 23},
		{settings.Action, "mode: inverse, domain: av, video: clip, num-frames: 9", 9},
		{settings.Action, "mode: forward, domain: pusht, video: clip, actions: actions.csv", 38},
		{settings.Action, "mode: forward, domain: 30, video: clip, actions: actions.csv", 38},
		{settings.Action, "mode: policy, domain: 30, action-width: 12, video: clip", 17},
		{settings.Text2World, "init-video: clip", 21},
		{settings.Text2World, "init-video: clip, every-frame: true", 23},
		{settings.Text2World, "init-video: clip, mask: clip", 23},
		{settings.Transfer, "control: edge, video: clip", 23},
		{settings.Transfer, "control: edge, video: clip, num-frames: 121", 23},
		{settings.Transfer, "control: edge, video: clip, num-frames: 7, width: 64, aspect: auto", 7},
	} {
		if s, _, err := read(t, c.task, c.keys); err != nil || s.Frames != c.want {
			t.Errorf("%s: %d frames, want %d: %v", c.keys, s.Frames, c.want, err)
		}
	}
	s, _, _ := read(t, settings.Action, "mode: inverse, domain: av, video: clip")
	if old := must(Measure(t.Context(), s.WithDefaults(2))); old.Frames != 17 {
		t.Errorf("the second release labelled 17 frames, not %d", old.Frames)
	}
}

func TestActionsStartFromEitherEnd(t *testing.T) {
	t.Chdir(t.TempDir())
	saveFrames("clip", 9, grey)
	for keys, want := range map[string]uint8{"from-end: false": 0, "from-end: true": 80, "from-end: true, fps: 10, video-end: 0.5": 40} {
		_, in, err := read(t, settings.Action, "mode: policy, domain: av, video: clip, "+keys)
		if err != nil || len(in.Frames) != 1 || in.Frames[0].Pix[0] != want {
			t.Errorf("%s does not start at level %d: %v", keys, want, err)
		}
	}
}

// depthFrames paints four columns at a time. Each frame is twice as far as the one before.
func depthFrames(samples ...int) func(int) image.Image {
	return func(i int) image.Image {
		frame := image.NewGray16(image.Rect(0, 0, 16, 16))
		for at := range 16 * 16 {
			frame.SetGray16(at%16, at/16, color.Gray16{uint16(samples[at%16/4] << i)})
		}
		return frame
	}
}

func TestDepthIsScaledOverTheWholeClip(t *testing.T) {
	t.Chdir(t.TempDir())
	saveFrames("mm", 2, depthFrames(0, 500, 1000, 2000))
	for keys, want := range map[string]string{
		// Near is white: 255 (1/d − 1/4000) / (1/500 − 1/4000). No reading is black.
		"":                        "[0 255 109 36 0 109 36 0]",
		", depth-values: inverse": "[0 32 64 128 0 64 128 255]",
		", depth-values: levels":  "[0 1 3 7 0 3 7 15]", // the high bytes
	} {
		s, in, err := read(t, settings.Transfer, "control: depth=mm, width: 16, height: 16"+keys)
		if err != nil {
			t.Fatal(err)
		}
		var levels []int
		for chunk := range 2 {
			frame := must(in.Pipeline(s).Videos[0](t.Context(), chunk, 1))[0]
			for x := 0; x < 16; x += 4 {
				levels = append(levels, int(frame.NRGBAAt(x+1, 8).G))
			}
		}
		if fmt.Sprint(levels) != want {
			t.Errorf("%q gives %v, want %s", keys, levels, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	saveFrames("clip", 9, grey)
	saveFrames("short", 5, grey)
	saveFrames("wide", 1, func(int) image.Image { return imaging.New(64, 32, color.White) })
	saveFrames("ones", 1, func(int) image.Image { return imaging.New(32, 32, color.Gray{1}) })
	saveFrames("full", 1, depthFrames(0, 500, 30000, 65000))
	for _, c := range []struct {
		task       settings.Task
		keys, want string
	}{
		{settings.Text2World, "init-video: clip, mask: short", "has 5 frames, and the clip has 9"},
		{settings.Text2World, "init-video: clip, mask: wide/0.png", "another shape"},
		{settings.Text2World, "init-video: clip, mask: ones/0.png", "255 and not 1"},
		{settings.Text2World, "init-video: clip, mask: nowhere.png", "nowhere.png"},
		{settings.Txt2Img, "init-image: clip/1.png, mask: clip", "give one picture"},
		{settings.Txt2Img, "mask: clip/8.png", "give one of them"},
		{settings.Transfer, "control: depth=clip, mask: clip", "pixels of --video, and there is none"},
		{settings.Transfer, "control: edge, video: clip, mask: short", "has 5 frames"},
		{settings.Transfer, "control: depth=full", "--depth-values distance"},
		{settings.Action, "mode: inverse, domain: av, video: wide", "has one frame"},
		{settings.Action, "mode: policy, domain: 30, video: clip", "--action-width"},
		{settings.Action, "mode: policy, domain: av, action-width: 8, video: clip", "give --domain 1"},
		{settings.Action, "mode: policy, domain: droid_lerobot, video: clip, transformer: Cosmos3-Nano-Policy-DROID", "7 joint positions"},
	} {
		if _, _, err := read(t, c.task, c.keys); !usage.Is(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", c.keys, err, c.want)
		}
	}
}
