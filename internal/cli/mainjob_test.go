package cli_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
)

// TestMainJob runs the manual's first commands to their end on the processor, with few steps and frames. The models have the
// released files, but random weights, so the results are noise. They are left in the folder that has road.jpg.
func TestMainJob(t *testing.T) {
	folder := os.Getenv("COSMOS_TEST_MAIN_JOB")
	if folder == "" {
		t.Skip("run make test-main-job")
	}
	cache, edge, anima := t.TempDir(), releasedEdge(t), releasedAnima(t)
	edge.install(cacheFolder(cache, "nvidia/Cosmos3-Edge"), edge.randomize)
	anima.install(cacheFolder(cache, "circlestone-labs/Anima-Base-v1.0-Diffusers"), anima.randomize)
	for _, args := range [][]string{
		append(edge.command("README.md", "gen video2world --model cosmos3-edge"), "--num-frames", "5"),
		{"gen", "txt2img", "A robot arm stacks red boxes", "--model", "cosmos3-edge", "-o", "edge.png"},
		{"gen", "txt2img", "masterpiece, (red scarf:1.4), city lights", "--model", "anima", "--resolution", "512", "-o", "anima.png"},
	} {
		cmd := exec.CommandContext(t.Context(), "cosmos", append(args, "--steps", "2")...)
		cmd.Dir, cmd.Env = folder, append(os.Environ(), "HF_HUB_OFFLINE=1", "COSMOS_CACHE_DIR="+cache)
		said, err := cmd.CombinedOutput()
		if t.Logf("%q\n%s", cmd.Args, said); err != nil || strings.Contains(string(said), "warning") {
			t.Errorf("the command failed, or gave a warning: %v", err)
		}
	}
}

// install puts the release in its folder of the hub's cache, unless it is there. fill, if set, replaces each file's zeros.
func (r *release) install(repo string, fill func(blob string, start int64, header []byte)) {
	commit, ref := strings.Repeat("0", 40), filepath.Join(repo, "refs", "main")
	if _, err := os.Stat(ref); err == nil {
		return
	}
	snapshot := filepath.Join(repo, "snapshots", commit)
	for name, content := range r.small {
		r.write(filepath.Join(snapshot, name), content)
	}
	for name, file := range r.weights {
		blob, start := r.writeZeros(repo, name)
		if fill != nil {
			fill(blob, start, file.Header)
		}
		r.check(os.Symlink(blob, filepath.Join(snapshot, name)))
	}
	r.write(ref, commit)
}

// randomize gives a file of bf16 tensors values that keep the activations near unit size.
func (r *release) randomize(blob string, start int64, header []byte) {
	var tensors map[string]struct {
		Shape   tensor.Shape
		Offsets [2]int64 `json:"data_offsets"`
	}
	r.check(json.Unmarshal(header, &tensors))
	delete(tensors, "__metadata__")
	file, err := os.OpenFile(blob, os.O_WRONLY, 0)
	r.check(err)
	for name, t := range tensors {
		mean, deviation := 0.0, 1/math.Sqrt(float64(t.Shape[1:].Len()))
		switch {
		case strings.HasSuffix(name, "gamma") || len(t.Shape) == 1 && strings.HasSuffix(name, "weight"):
			mean, deviation = 1, 0.1
		case len(t.Shape) == 1:
			deviation = 0.1
		}
		// A long tensor repeats its first values, at a period that shares no factor with a row's length.
		random, values := rand.New(rand.NewPCG(uint64(t.Offsets[0]), 0)), make([]float32, min(t.Shape.Len(), 1_000_003))
		for i := range values {
			values[i] = float32(mean + deviation*random.NormFloat64())
		}
		data := tensor.Of(values, len(values)).To(tensor.BF16).Data
		for at := t.Offsets[0]; at < t.Offsets[1]; at += int64(len(data)) {
			_, err := file.WriteAt(data[:min(int64(len(data)), t.Offsets[1]-at)], start+at)
			r.check(err)
		}
	}
	r.check(file.Close())
}
