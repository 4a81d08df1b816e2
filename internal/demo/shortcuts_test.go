package demo_test

import (
	"fmt"
	"strings"
	"testing"
)

// A cost is a mode's mean over some seeds.
type cost struct{ steps, levels float64 } // that ran the network; from the exact result

func costs(tb testing.TB, moving bool, seeds int, modes ...string) []cost {
	list, folder := make([]cost, len(modes)), tb.TempDir()
	for seed := range seeds {
		t := &trial{TB: tb, recipe: "nvidia", folder: folder, seed: seed}
		run := func(mode string) []byte {
			if moving {
				t.clip(strings.Fields(mode)...)
			} else {
				t.image(strings.Fields(mode)...)
			}
			return t.levels()
		}
		exact := run("")
		for i, mode := range modes {
			list[i].levels += distance(run(mode), exact) / float64(seeds)
			list[i].steps += float64(t.result.Steps-t.result.Skipped) / float64(seeds)
		}
	}
	return list
}

func TestFastBeatsFewerSteps(t *testing.T) {
	needScores(t)
	c := costs(t, false, 12, "--fast", "--steps 17")
	if fast, fewer := c[0], c[1]; fast.steps > 35.0/2 || fast.levels == 0 || fast.levels > fewer.levels {
		t.Errorf("--fast costs %+v, and fewer steps %+v", fast, fewer)
	}
}

// 16 steps in int8 take about as long as 10 without.
func TestInt8BeatsVeryFewSteps(t *testing.T) {
	needScores(t)
	c := costs(t, false, 12, "--quantize int8 --steps 16", "--steps 16", "--steps 10")
	if rounded, plain, fewer := c[0], c[1], c[2]; rounded.levels == plain.levels || rounded.levels > fewer.levels {
		t.Errorf("int8 costs %+v, the same steps without it %+v, and fewer %+v", rounded, plain, fewer)
	}
}

func BenchmarkShortcuts(b *testing.B) {
	modes := []string{"--fast", "--steps 17", "--step-cache 0.2", "--steps 10", "--quantize int8", "--steps 22", "--quantize int8 --steps 16"}
	image, clip := costs(b, false, *images, modes...), costs(b, true, *clips, modes...)
	fmt.Println("| Flags | Steps run, image | Error | Steps run, clip | Error |")
	for i, mode := range modes {
		fmt.Printf("| `%s` | %.1f | %.2f | %.1f | %.2f |\n", mode, image[i].steps, image[i].levels, clip[i].steps, clip[i].levels)
	}
}
