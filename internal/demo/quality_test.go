package demo_test

import (
	"flag"
	"strings"
	"testing"
)

var (
	scores = flag.Bool("scores", false, "run the tests that score many results, which take a minute")
	images = flag.Int("images", 12, "score this many images in each recipe")
	clips  = flag.Int("clips", 4, "score this many clips in each recipe")
	extra  = flag.String("gen-flags", "", "more flags for cosmos gen, to score what they cost")
)

func needScores(t *testing.T) {
	t.Helper()
	if !*scores {
		t.Skip("run make test-demo")
	}
}

// score runs try for each seed, and holds the share that passed each of its checks to a least percentage.
func score(t *testing.T, seeds int, least map[string]int, try func(*trial) map[string]bool) {
	t.Helper()
	needScores(t)
	for _, recipe := range recipes {
		t.Run(recipe, func(t *testing.T) {
			t.Parallel()
			passed, folder := map[string]int{}, t.TempDir()
			for seed := range seeds {
				for check, ok := range try(&trial{TB: t, recipe: recipe, folder: folder, seed: seed}) {
					if ok {
						passed[check]++
					}
				}
			}
			for check, percent := range least {
				t.Logf("%s: %d of %d", check, passed[check], seeds)
				if 100*passed[check] < percent*seeds {
					t.Errorf("%s is right in under %d%%", check, percent)
				}
			}
		})
	}
}

func TestOneClipFollowsThePrompt(t *testing.T) {
	run := &trial{TB: t, recipe: recipes[0], folder: t.TempDir()}
	first, way := run.clip("--steps", "8")
	if got := see(run.frame(12)); got.colour != first.colour || direction(first, got) != way {
		t.Errorf("%v should have moved %s, and became %v", first, way, got)
	}
}

func TestImagesFollowThePrompt(t *testing.T) {
	score(t, *images, map[string]int{"colour": 95, "shape": 85}, func(t *trial) map[string]bool {
		colour, shape := t.image(strings.Fields(*extra)...)
		got := see(t.frame(0))
		return map[string]bool{"colour": got.colour == colour, "shape": got.shape == shape}
	})
}

func TestClipsFollowThePrompt(t *testing.T) {
	score(t, *clips, map[string]int{"direction and colour": 90}, func(t *trial) map[string]bool {
		first, way := t.clip(strings.Fields(*extra)...)
		ok := true
		for frame := 8; frame <= 16; frame += 4 {
			got := see(t.frame(frame))
			ok = ok && got.colour == first.colour && direction(first, got) == way
		}
		return map[string]bool{"direction and colour": ok}
	})
}

// text2world draws its first frame from the words for a clip.
func TestImagesAllowAMotion(t *testing.T) {
	score(t, *images, map[string]int{"colour": 90}, func(t *trial) map[string]bool {
		colour := colours[t.seed%4]
		t.gen("txt2img", "a "+colour+" "+shapes[t.seed%3]+" moving "+directions[t.seed/3%4], "--steps", "8")
		return map[string]bool{"colour": see(t.frame(0)).colour == colour}
	})
}
