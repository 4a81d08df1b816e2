package cpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/cache"
)

// ref is given the same rounded weights as any device, so only the unrounded product shows that they are the right ones.
func TestInt8IsNearTheUnroundedProduct(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	src, x := weights.Memory{}, tensortest.Random(rng, 1, tensor.F32, 5, 1024)
	for _, group := range []int{0, 64, 256, 1024} {
		w := randomWeights(rng, tensor.I8, 16, 1024)
		w.Group = group
		src[fmt.Sprint(group)] = w
	}
	w := nn.Weights{Source: src, Device: device(t, cpu.Options{}), Cache: &nn.Int8Cache{Folder: cache.Folder{Path: t.TempDir(), Limit: 1 << 20}}}
	for name := range src {
		product := func(q graph.Quantization) tensor.Tensor {
			g := graph.New("linear", tensor.F32)
			g.Quantizable, w.Quantization = true, q
			g.Output(g.Input("x", tensor.F32, x.Shape...).Linear(g.Scope().Weight(name, 16, 1024), nil))
			return solve(t, w, g, x)
		}
		tensortest.Close(t, "groups of "+name, product(graph.Int8), product(graph.Unquantized), 0.02) // each factor's rounding adds under 1%
	}
}

func TestEveryFP8Code(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.F8E4M3, tensor.F8E5M2} {
		w := tensor.New(dtype, 256, 1)
		for code := range w.Data {
			w.Data[code] = byte(code)
		}
		g, want := graph.New("codes", tensor.F32), w.Floats()
		g.Output(g.Input("x", tensor.F32, 1, 1).Linear(g.Scope().Weight("w", 256, 1), nil))
		for _, d := range cpu.Int8Devices(1) {
			for code, got := range solve(t, nn.Weights{Source: weights.Memory{"w": w}, Device: d}, g, tensor.Of([]float32{1}, 1, 1)).Floats() {
				if bothNaN := math.IsNaN(float64(got)) && math.IsNaN(float64(want[code])); got != want[code] && !bothNaN {
					t.Errorf("%s reads %#x in %v as %g, want %g", d.Name(), code, dtype, got, want[code])
				}
			}
		}
	}
}
