package demo_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/disintegration/imaging"
	"github.com/rogpeppe/go-internal/testscript"

	"cosmos/internal/cli"
)

var recipes = []string{"nvidia", "diffusers"}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cosmos": func() { os.Exit(cli.Main()) }})
}

// A trial is one seed in one recipe. It holds its latest result.
type trial struct {
	testing.TB
	recipe, folder string
	seed           int

	result struct {
		Output        string
		Steps, Frames int
		Skipped       int `json:"skipped_steps"`
	}
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) gen(task, prompt string, flags ...string) {
	const firstSeed = 1_000_000
	common := []string{"gen", task, prompt, "--model", "demo", "--recipe", t.recipe, "--seed", strconv.Itoa(firstSeed + t.seed), "--json", "-o", "out/"}
	cmd, log := exec.CommandContext(t.Context(), "cosmos", slices.Concat(common, flags)...), new(bytes.Buffer)
	cmd.Dir, cmd.Env, cmd.Stderr = t.folder, append(os.Environ(), "COSMOS_CACHE_DIR="+t.folder), log
	out, err := cmd.Output()
	if err != nil || bytes.Contains(log.Bytes(), []byte("warning")) {
		t.Fatalf("%v: %v\n%s", cmd, err, log)
	}
	t.result.Skipped = 0
	t.must(json.Unmarshal(out, &t.result))
}

func (t *trial) image(flags ...string) (colour, shape string) {
	colour, shape = colours[t.seed%4], shapes[t.seed%3]
	t.gen("txt2img", "a "+colour+" "+shape, flags...)
	return colour, shape
}

// clip draws its first frame with hard edges on black, unlike any that the model was trained on.
func (t *trial) clip(flags ...string) (first object, way string) {
	random := rand.New(rand.NewPCG(uint64(t.seed), 0))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	width := between(15, 20)
	first, way = object{colours[t.seed/4%4], shapes[t.seed%3], between(24, 40), between(24, 40), width * width}, directions[t.seed%4]
	t.must(imaging.Save(first.draw(), filepath.Join(t.folder, "in.png")))
	t.gen("video2world", fmt.Sprintf("a %s %s moving %s", first.colour, first.shape, way), append(flags, "--image", "in.png")...)
	return first, way
}

func (t *trial) frame(i int) *image.NRGBA {
	picture, err := imaging.Open(filepath.Join(t.folder, t.result.Output, fmt.Sprintf("%06d.png", i)))
	t.must(err)
	return imaging.Clone(picture)
}

func (t *trial) levels() (all []byte) {
	for i := range t.result.Frames {
		all = append(all, t.frame(i).Pix...)
	}
	return all
}

// distance is the root mean square of the differences in red, green and blue.
func distance(a, b []byte) (sum float64) {
	for i := range a {
		difference := float64(a[i]) - float64(b[i])
		sum += difference * difference
	}
	return math.Sqrt(sum / float64(len(a)/4*3))
}
