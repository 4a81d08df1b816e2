package demo_test

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cosmos/internal/cli"
)

var (
	seeds = flag.Int("seeds", 12, "score this many images and clips in each recipe")
	extra = flag.String("gen-flags", "", "more flags for cosmos gen, to score what they cost")
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cosmos": func() { os.Exit(cli.Main()) }})
}

// A trial is one seed in one recipe.
type trial struct {
	*testing.T
	recipe, folder string
	seed           int
}

func (t trial) gen(task, prompt string, flags ...string) {
	t.Helper()
	const firstSeed = 1_000_000
	common := []string{"gen", task, prompt, "--model", "demo", "--recipe", t.recipe, "--seed", strconv.Itoa(firstSeed + t.seed)}
	cmd := exec.CommandContext(t.Context(), "cosmos", slices.Concat(common, flags, strings.Fields(*extra))...)
	cmd.Dir, cmd.Env = t.folder, append(os.Environ(), "COSMOS_CACHE_DIR="+t.folder)
	if out, err := cmd.CombinedOutput(); err != nil || bytes.Contains(out, []byte("warning")) {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

func (t trial) see(name string) object {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(t.folder, name))
	var picture image.Image
	if err == nil {
		picture, err = png.Decode(bytes.NewReader(data))
	}
	if err != nil {
		t.Fatal(err)
	}
	return see(picture)
}

// score runs try for each seed, and holds the share that passed each of its checks to a least percentage.
func score(t *testing.T, least map[string]int, try func(trial) map[string]bool) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes some seconds")
	}
	for _, recipe := range []string{"nvidia", "diffusers"} {
		t.Run(recipe, func(t *testing.T) {
			t.Parallel()
			passed, folder := map[string]int{}, t.TempDir()
			for seed := range *seeds {
				for check, ok := range try(trial{t, recipe, folder, seed}) {
					if ok {
						passed[check]++
					}
				}
			}
			for check, percent := range least {
				if t.Logf("%s: %d of %d", check, passed[check], *seeds); 100*passed[check] < percent**seeds {
					t.Errorf("%s is right in under %d%%", check, percent)
				}
			}
		})
	}
}

func TestImagesFollowThePrompt(t *testing.T) {
	score(t, map[string]int{"colour": 95, "shape": 85}, func(t trial) map[string]bool {
		colour, shape := colours[t.seed%4], shapes[t.seed%3]
		t.gen("txt2img", "a "+colour+" "+shape, "-o", "out.png")
		got := t.see("out.png")
		return map[string]bool{"colour": got.colour == colour, "shape": got.shape == shape}
	})
}

// The first frames are drawn here, with hard edges on black, unlike any that the model was trained on.
func TestClipsFollowThePrompt(t *testing.T) {
	score(t, map[string]int{"direction and colour": 90}, func(t trial) map[string]bool {
		random := rand.New(rand.NewPCG(uint64(t.seed), 0))
		between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
		first := object{colours[t.seed/4%4], shapes[t.seed%3], between(24, 40), between(24, 40), math.Pow(between(15, 20), 2)}
		var file bytes.Buffer
		err := png.Encode(&file, first.draw())
		if err == nil {
			err = os.WriteFile(filepath.Join(t.folder, "in.png"), file.Bytes(), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}

		way := directions[t.seed%4]
		t.gen("video2world", fmt.Sprintf("a %s %s moving %s", first.colour, first.shape, way), "--image", "in.png", "-o", "clip/")
		ok := true
		for frame := 8; frame <= 16; frame += 4 {
			got := t.see(fmt.Sprintf("clip/%06d.png", frame))
			ok = ok && got.colour == first.colour && direction(first, got) == way
		}
		return map[string]bool{"direction and colour": ok}
	})
}
