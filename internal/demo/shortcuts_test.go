package demo_test

import (
	"fmt"
	"strings"
	"testing"
)

// A cost is a mode's mean over some seeds.
type cost struct{ steps, levels float64 } // that ran the network; from the exact result

func costs(tb testing.TB, recipe string, clips bool, seeds int, modes ...string) []cost {
	list, folder := make([]cost, len(modes)), tb.TempDir()
	for seed := range seeds {
		t := &trial{TB: tb, recipe: recipe, folder: folder, seed: seed}
		run := func(mode string) []byte {
			if clips {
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
	if testing.Short() {
		t.Skip("it takes some seconds")
	}
	c := costs(t, "nvidia", false, 12, "--fast", "--steps 17")
	if fast, fewer := c[0], c[1]; fast.steps > 35.0/2 || fast.levels == 0 || fast.levels > fewer.levels {
		t.Errorf("--fast costs %+v, and fewer steps %+v", fast, fewer)
	}
}

func TestInt8IsCloseButNotExact(t *testing.T) {
	probe := &trial{TB: t, recipe: "nvidia", folder: t.TempDir()}
	if probe.image("--quantize", "auto", "--steps", "1"); probe.result.Quantize != "int8" {
		t.Skip("this processor, or this build, has no 8-bit kernels")
	}
	c := costs(t, "nvidia", false, 4, "--quantize int8", "--steps 20")
	if c[0].levels == 0 || c[0].levels > c[1].levels {
		t.Errorf("int8 costs %+v, and fewer steps %+v", c[0], c[1])
	}
}

func BenchmarkShortcuts(b *testing.B) {
	modes := []string{"--quantize auto", "--steps 20", "--step-cache 0.05", "--step-cache 0.1", "--steps 17", "--step-cache 0.2", "--fast", "--steps 10"}
	for _, recipe := range recipes {
		for _, clips := range []bool{false, true} {
			fmt.Printf("\n%s, clips: %v\n", recipe, clips)
			for i, c := range costs(b, recipe, clips, *seeds, modes...) {
				fmt.Printf("| `%s` | %.1f steps | %.2f levels |\n", modes[i], c.steps, c.levels)
			}
		}
	}
}
