package dataset

import (
	"context"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"slices"
	"testing"

	"cosmos/internal/dataset/critic"
	"cosmos/internal/job/ledger"
)

// withBox paints a ground, and a box that has moved for so many steps.
func withBox[I draw.Image](frame I, ground, box color.Color, step int) I {
	draw.Draw(frame, frame.Bounds(), image.NewUniform(ground), image.Point{}, draw.Src)
	at := image.Pt(frame.Bounds().Dx()/2-30+6*step, 16)
	draw.Draw(frame, image.Rect(0, 0, 14, 14).Add(at), image.NewUniform(box), image.Point{}, draw.Src)
	return frame
}

func writeFrames(folder string, frame func(step int) image.Image) {
	must(0, os.MkdirAll(folder, 0o777))
	for step := range 8 {
		file := must(os.Create(fmt.Sprintf("%s/%d.png", folder, step)))
		must(0, png.Encode(file, frame(step)))
		file.Close()
	}
}

// restyle writes a clip whose box is in other colours, and begins at a step.
func restyle(path string, first int, record string) {
	makeClipOf(path, "dusk", func(i int) *image.NRGBA {
		return withBox(image.NewNRGBA(image.Rect(0, 0, 64, 48)), color.NRGBA{200, 150, 90, 255}, color.NRGBA{20, 30, 120, 255}, first+i)
	}, record)
}

func writeSources() {
	for name, width := range map[string]int{"source": 64, "wide": 96} {
		writeFrames(name, func(step int) image.Image {
			return withBox(image.NewNRGBA(image.Rect(0, 0, width, 48)), color.Black, color.NRGBA{R: 255, A: 255}, step)
		})
	}
	writeFrames("millimetres", func(step int) image.Image {
		return withBox(image.NewGray16(image.Rect(0, 0, 64, 48)), color.Gray16{900}, color.Gray16{800}, step)
	})
}

type criticFunc func(critic.Request)

func (criticFunc) Name() string { return "test" }
func (f criticFunc) Rate(_ context.Context, r critic.Request) (critic.Verdict, error) {
	f(r)
	return critic.Verdict{Score: 1}, nil
}

func score(judge critic.Critic) *Set {
	s := must(Open(context.Background(), "clips", Options{Critic: "test"}))
	must(0, s.Score(context.Background(), Scoring{Critic: judge, Workers: 1, Report: func(_ *Clip, _ bool, err error) error { return err }}))
	return must(Open(context.Background(), "clips", Options{}))
}

func TestAClipIsComparedWithTheFramesThatItWasMadeFrom(t *testing.T) {
	for name, c := range map[string]struct {
		record string
		first  int
	}{
		"init":   {"init-video: source", 0},
		"span":   {"init-video: source\nvideo-start: 0.2", 2},
		"crop":   {"init-video: wide\nfit: crop", 0},
		"edge":   {"task: transfer\nvideo: source\ncontrol: edge", 0},
		"blur":   {"task: transfer\nvideo: source\ncontrol: blur", 0},
		"seg":    {"task: transfer\ncontrol: seg=source\ncontrol-offset: 0.2", 2},
		"depth":  {"task: transfer\ncontrol: depth=millimetres\ndepth-values: distance", 0},
		"unused": {"task: transfer\ncontrol: [depth=wide, seg=source]\ncontrol-weight: [0, 1]", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			writeSources()
			restyle("clips/faithful.gif", c.first, c.record)
			restyle("clips/early.gif", c.first+1, c.record)
			s := score(nil)
			early, faithful := s.Clips[0], s.Clips[1]
			if *faithful.Fidelity < 0.8 || faithful.Flags != nil || !slices.Equal(early.Flags, []string{critic.Strayed}) {
				t.Errorf("the faithful clip has %v %q, and the early one %v %q", *faithful.Fidelity, faithful.Flags, *early.Fidelity, early.Flags)
			}
		})
	}
}

func TestMinFidelityDropsOnlyRestyledClips(t *testing.T) {
	t.Chdir(t.TempDir())
	writeSources()
	makeClip("clips/new.gif", "no source")
	choose := func(s *Set) (string, error) {
		chosen, leftOut, err := s.Choose(Choice{MinFidelity: new(0.5)})
		return fmt.Sprint(len(chosen), leftOut), err
	}
	_, err := choose(score(nil))
	wantRefusal(t, err, "no clip in clips has a fidelity")

	restyle("clips/faithful.gif", 0, "init-video: where/it/was")
	restyle("clips/late.gif", -1, "init-video: source")
	restyle("clips/orphan.gif", 0, "init-video: deleted")
	enter(ledger.Job{Output: "new.gif"}, ledger.Job{Output: "faithful.gif", File: "../source"}, ledger.Job{Output: "late.gif"}, ledger.Job{Output: "orphan.gif"})
	_, err = choose(must(Open(t.Context(), "clips", Options{})))
	wantRefusal(t, err, "run cosmos score")

	shown := map[string]int{}
	s := score(criticFunc(func(r critic.Request) {
		if shown[r.Output] = len(r.Source); r.Source != nil && r.Source[4].NRGBAAt(30, 20).R != 255 {
			t.Errorf("the critic of %s was not shown the source's box", r.Output)
		}
	}))
	if got := fmt.Sprint(shown); got != "map[clips/faithful.gif:5 clips/late.gif:5 clips/new.gif:0 clips/orphan.gif:0]" {
		t.Errorf("frames of the source that were shown: %s", got)
	}
	if got := must(choose(s)); got != "2 map[below --min-fidelity:1 not compared with a source:1]" || s.Unscored(Scoring{}) > 0 {
		t.Errorf("got %s, with %d left to score", got, s.Unscored(Scoring{}))
	}
	if l := lineOf(s.Find("late.gif"), "", "", false); l.get("fidelity") == nil || l.text("flags") != critic.Strayed {
		t.Errorf("its line is %v", l)
	}
}
