package demo_test

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"testing"

	"github.com/disintegration/imaging"
)

// drawClip writes a shape that crosses the middle in one of the directions.
func (t *trial) drawClip(o object, way int) {
	t.must(os.MkdirAll(filepath.Join(t.folder, "in"), 0o700))
	step := []image.Point{{-1, 0}, {1, 0}, {0, -1}, {0, 1}}[way]
	for i := range 17 {
		o.x, o.y = 32+1.25*float64(step.X*(i-8)), 32+1.25*float64(step.Y*(i-8))
		t.must(imaging.Save(o.draw(), filepath.Join(t.folder, "in", fmt.Sprintf("%d.png", i))))
	}
}

// The prompt asks for another colour, and the opposite direction.
func TestStrengthChoosesBetweenTheClipAndThePrompt(t *testing.T) {
	score(t, (*clips+1)/2, map[string]int{"low keeps the motion": 90, "high follows the prompt": 90}, func(t *trial) map[string]bool {
		way, shape, colour := (t.seed+t.seed/2)%4, shapes[t.seed%3], colours[(t.seed+2)%4]
		t.drawClip(object{colour: colours[t.seed%4], shape: shape, area: 280}, way)
		restyle := func(strength string) (first, last object) {
			t.gen("text2world", fmt.Sprintf("a %s %s moving %s", colour, shape, directions[way^1]),
				"--init-video", "in", "--strength", strength, "--steps", "12")
			return see(t.frame(0)), see(t.frame(12))
		}
		kept := direction(restyle("0.25"))
		first, last := restyle("0.9")
		return map[string]bool{
			"low keeps the motion":    kept == directions[way],
			"high follows the prompt": direction(first, last) == directions[way^1] && last.colour == colour,
		}
	})
}

// A preview of so small a picture is not shrunk, so the last one shows what the result does.
func TestThePreviewShowsTheEstimate(t *testing.T) {
	run := &trial{TB: t, recipe: recipes[0], folder: t.TempDir()}
	colour, _ := run.image("--steps", "8", "--preview", "preview.png")
	sheet, err := imaging.Open(filepath.Join(run.folder, "preview.png"))
	run.must(err)
	if got, want := see(imaging.CropCenter(sheet, side, side)), see(run.frame(0)); got.colour != colour || direction(got, want) != "still" {
		t.Errorf("the preview shows %v, and the result %v", got, want)
	}
}
