package usage_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"cosmos/internal/sys/usage"
)

func TestMarkSurvivesWrapping(t *testing.T) {
	err := errors.Join(errors.New("other"), fmt.Errorf("reading: %w", usage.Errorf("a.png: %w", fs.ErrNotExist)))
	if !usage.Is(err) || !errors.Is(err, fs.ErrNotExist) || usage.Is(fs.ErrNotExist) {
		t.Errorf("wrong marks on %v", err)
	}
}

func TestSuggestMakesNoWildGuess(t *testing.T) {
	keys := []string{"vae", "seed", "steps", "warmup", "guidance-scale", "num-frames", "ws", "ema", "sigma-max"}
	for word, want := range map[string]string{
		"stpes": "steps", "guidance": "guidance-scale", "frames": "num-frames", "num-inference-steps": "steps",
		"image": "", "size": "", "remarks": "", "views": "", "": "",
	} {
		if want != "" {
			want = "did you mean " + want + "?"
		}
		if got := usage.Suggest(word, keys, "%s", ""); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	keys := []string{"device", "guidance-scale", "guidance-threshold", "seed", "steps", "width", "num-frames", "cond-frames", "fps", "rho"}
	for word, want := range map[string]string{"stpes": "steps", "guidance": "guidance-scale", "widht": "width", "frames": "num-frames", "step": "steps"} {
		if got := usage.Nearest(word, keys); got != want {
			t.Errorf("%s: got %s, want %s", word, got, want)
		}
	}
}
