package t5_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/t5"
)

func TestInt8OnTrainedT5Small(t *testing.T) {
	root := os.Getenv("COSMOS_T5_SMALL")
	if root == "" {
		t.Skip("set COSMOS_T5_SMALL to the output of tools/t5_small.py")
	}
	device, _ := cpu.New(cpu.Options{})
	config, weights := nntest.Open(t, nntest.Setup{Root: root, Device: device}, ".", t5.ParseConfig)
	file := filepath.Join(root, "encoded.safetensors")
	for i := range 4 {
		prompt, want := ids(nntest.Load(t, file, fmt.Sprint("ids.", i))), nntest.Load(t, file, fmt.Sprint("states.", i)).Floats()
		errorWith := func(q graph.Quantization) float64 {
			weights.Quantization = q
			states, err := t5.Encoder{Config: config, Weights: weights}.Encode(t.Context(), [][]int{prompt}, func() {})
			if err != nil {
				t.Fatal(err)
			}
			var off, size float64
			for j, got := range states[0].Floats() {
				off, size = math.Hypot(off, float64(got-want[j])), math.Hypot(size, float64(want[j]))
			}
			return off / size
		}
		rotated, plain := errorWith(graph.Int8), errorWith(graph.UnrotatedInt8)
		t.Logf("the states of %d tokens are off by %.1f%% in int8, and by %.1f%% without the rotation", len(prompt), 100*rotated, 100*plain)
		if rotated < 1e-4 || !(rotated < 0.03) {
			t.Error("they should change, and by less than 3%")
		}
	}
}
