package cpu

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

// The operator suite's shapes are too small for Strassen and Winograd, so these tests call them. The limit is the suite's.
const tolerance = 2e-6

var formats = []tensor.DType{tensor.BF16, tensor.F32, tensor.F16}

// everywhere checks an operator in each set of kernels, and that the number of threads changes no bit.
func everywhere(t *testing.T, name string, want tensor.Tensor, do func(e engine, out tensor.Tensor) error) {
	t.Helper()
	for _, set := range kernelSets() {
		var got []tensor.Tensor
		for _, threads := range []int{1, 5} {
			out := tensortest.Random(rand.New(rand.NewPCG(3, 4)), 1, want.DType, want.Shape...)
			if err := do(engine{kernels: set.f32, team: newTeam(threads)}, out); err != nil {
				t.Fatal(err)
			}
			got = append(got, out)
		}
		tensortest.Close(t, name+" in "+set.name, got[0], want, tolerance)
		tensortest.Close(t, name+" on more threads in "+set.name, got[1], got[0], 0)
	}
}

func exactLinear(x, w, bias tensor.Tensor) tensor.Tensor {
	depth, cols := x.Shape[1], w.Shape[0]
	out, xs, ws, biases := tensor.New(tensor.F32, x.Shape[0], cols), x.Floats(), w.Floats(), bias.Floats()
	for i := range out.Shape.Len() {
		sum := float64(biases[i%cols])
		for k, weight := range ws[i%cols*depth:][:depth] {
			sum += float64(weight) * float64(xs[i/cols*depth+k])
		}
		out.Floats()[i] = float32(sum)
	}
	return out
}

func TestStrassen(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i, s := range [][3]int{{2, 32, 32}, {13, 96, 160}, {37, 64, 608}, {9, 1024, 64}, {11, 2080, 96}, {1543, 32, 32}} {
		x, w := tensortest.Random(rng, 1, formats[(i+1)%2], s[0], s[1]), tensortest.Random(rng, 1, formats[i%3], s[2], s[1])
		bias := tensortest.Random(rng, 1, tensor.F32, s[2])
		everywhere(t, fmt.Sprint(s), exactLinear(x, w, bias), func(e engine, out tensor.Tensor) error {
			return e.strassen(t.Context(), rowsOf(out), rowsOf(x), rowsOf(w), bias)
		})
		rectified, relu := exactLinear(x, w, tensor.New(tensor.F32, s[2])), graph.ReLU
		for i, sum := range rectified.Floats() {
			rectified.Floats()[i] = max(sum, 0)
		}
		everywhere(t, fmt.Sprint(s, " with ReLU"), rectified, func(e engine, out tensor.Tensor) error {
			e.epilogue = &relu
			return e.strassen(t.Context(), rowsOf(out), rowsOf(x), rowsOf(w), tensor.Tensor{})
		})
	}
}

func TestWinograd(t *testing.T) {
	rng, same := rand.New(rand.NewPCG(1, 2)), [2]int{1, 1}
	for i, c := range []struct {
		x              []int
		channels, taps int
		pad            [3][2]int
	}{
		{[]int{1, 1, 1, 1}, 1, 1, [3][2]int{{}, same, same}},
		{[]int{1, 9, 38, 5}, 7, 3, [3][2]int{{2, 0}, same, same}},
		{[]int{3, 14, 23, 9}, 35, 3, [3][2]int{{2, 0}, same, same}},
		{[]int{4, 7, 9, 16}, 8, 3, [3][2]int{{}, {0, 2}, {2, 0}}},
		{[]int{1, 6, 7, 3}, 4, 1, [3][2]int{{1, 0}, {}, {}}},     // a frame that meets only zeros
		{[]int{1, 50, 45, 2}, 3, 1, [3][2]int{{}, same, same}},   // several tasks
		{[]int{3, 4, 8, 288}, 6, 3, [3][2]int{{}, same, same}},   // the longest sums
		{[]int{1, 2, 3, 900}, 270, 1, [3][2]int{{}, same, same}}, // too many weights to transform at once
	} {
		if testing.Short() && c.channels > 100 {
			continue
		}
		x, w := tensortest.Random(rng, 1, formats[(i+1)%2], c.x...), tensortest.Random(rng, 1, formats[i%3], c.channels, c.x[3], c.taps, 3, 3)
		bias, op := tensortest.Random(rng, 1, tensor.F32, c.channels), graph.Conv3D{Stride: [3]int{1, 1, 1}, Pad: c.pad}
		extent := func(axis int) int { return c.x[axis] + c.pad[axis][0] + c.pad[axis][1] - w.Shape[2+axis] + 1 }
		want, plain := tensor.New(tensor.F32, extent(0), extent(1), extent(2), c.channels), engine{kernels: portable{}, team: newTeam(1)}
		if err := plain.convolveByLines(t.Context(), &convolution{Conv3D: op, out: want, x: x, w: w, every: 1}, bias); err != nil {
			t.Fatal(err)
		}
		everywhere(t, fmt.Sprint(c), want, func(e engine, out tensor.Tensor) error {
			return e.winograd(t.Context(), &convolution{Conv3D: op, out: out, x: x, w: w, every: 1}, bias)
		})
	}
}

// A prompt's states are cached, so they must not depend on the prompts that were encoded beside it.
func TestBatchedRowsStandAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("the product must be large enough for Strassen")
	}
	rng := rand.New(rand.NewPCG(1, 2))
	x, w := tensortest.Random(rng, 1, tensor.F32, 257, 1024), tensortest.Random(rng, 1, tensor.BF16, 1024, 1024)
	linear := func(x tensor.Tensor, batched bool) tensor.Tensor {
		g := graph.New("linear", tensor.F32)
		g.Batched = batched
		g.Output(g.Input("x", tensor.F32, x.Shape...).Linear(g.Scope().Weight("w", w.Shape...), nil))
		s := nn.NewSession(&nn.Weights{Source: weights.Memory{"w": w}, Device: &Device{set: kernelSets()[0], team: newTeam(2)}})
		defer s.Close()
		out, err := s.Download(s.Call(t.Context(), s.Compile(t.Context(), g), "", s.Upload(x))[0])
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	together := linear(x, true)
	tensortest.Close(t, "rows alone", linear(x.Slice(200, 257), true), together.Slice(200, 257), 0)
	tensortest.Close(t, "mixed rows", linear(x, false), together, tolerance)
}
