package nn_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// Each set of kernels reads the mapping itself, on several threads, and so does a merge.
func TestAnOverwrittenCheckpointIsAnError(t *testing.T) {
	const side = 512
	var content bytes.Buffer
	check(t, weights.WriteSafetensors(&content, weights.Memory{"weight": tensor.New(tensor.F32, side, side)}, nil))
	lora := weights.Memory{"up": tensor.New(tensor.F32, side, 1), "down": tensor.New(tensor.F32, 1, side)}
	g := graph.New("linear", tensor.F32)
	g.Output(nn.NewLinear(g.Scope(), side, side).Forward(g.Input("x", tensor.F32, 64, side)))

	for _, kernels := range cpu.Available() {
		for _, scale := range []float64{0, 1} {
			path := filepath.Join(t.TempDir(), "model.safetensors")
			check(t, os.WriteFile(path, content.Bytes(), 0o644))
			base, err := weights.Open(path)
			check(t, err)
			src, err := weights.Merge(base, lora, map[string]weights.Update{"weight": {Factor: weights.Factor{Up: "up", Down: "down"}, Scale: scale}}, 3)
			check(t, err)
			device, err := cpu.New(cpu.Options{Threads: 3, Kernels: kernels})
			check(t, err)

			check(t, os.Truncate(path, 0))
			s := nn.NewSession(&nn.Weights{Source: src, Device: device})
			out := s.Call(t.Context(), s.Compile(t.Context(), g), "", s.Zeros(g.Inputs...)...)
			if _, err := s.Download(out[0]); err == nil || !strings.Contains(err.Error(), path+" was overwritten") {
				t.Errorf("%s kernels, LoRA at %v: %v", kernels, scale, err)
			}
			check(t, s.Close())
			check(t, src.Close())
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
