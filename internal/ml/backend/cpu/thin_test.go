package cpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

// The limits of the operator suite.
var tolerances = map[tensor.DType]float64{tensor.F32: 2e-6, tensor.BF16: 4e-3}

func solve(t *testing.T, w nn.Weights, g *graph.Graph, inputs ...tensor.Tensor) tensor.Tensor {
	t.Helper()
	defer func() { _ = w.Release() }()
	s := nn.NewSession(&w)
	defer s.Close()
	var in []nn.Array
	for _, x := range inputs {
		in = append(in, s.Upload(x))
	}
	out, err := s.Download(s.Call(t.Context(), s.Compile(t.Context(), g), "", in...)[0])
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// checkDecoding compares a graph with ref on devices of 1 and 5 threads, which must agree to the bit and keep a NaN.
func checkDecoding(t *testing.T, one, five []*cpu.Device, src weights.Memory, g *graph.Graph, inputs ...tensor.Tensor) {
	t.Helper()
	g.Decoding = true
	on := func(d backend.Device) tensor.Tensor {
		return solve(t, nn.Weights{Source: src, Device: d}, g, inputs...)
	}
	want := on(ref.Device{})
	for i, d := range one {
		tensortest.Close(t, g.Name+" on "+d.Name(), on(d), want, tolerances[g.Precision])
		tensortest.Close(t, g.Name+" on "+five[i].Name(), on(five[i]), on(d), 0)
	}
	inputs[0].DType.Encode(inputs[0].Data, []float32{float32(math.NaN())})
	for _, d := range one {
		if !math.IsNaN(float64(on(d).Floats()[0])) {
			t.Errorf("%s on %s lost a NaN", g.Name, d.Name())
		}
	}
}

func TestThinLinear(t *testing.T) {
	rng, one, five := rand.New(rand.NewPCG(1, 2)), cpu.Int8Devices(1), cpu.Int8Devices(5)
	check := func(rows int, precision tensor.DType, w tensor.Tensor) {
		g := graph.New(fmt.Sprint(rows, " rows of ", precision, " by ", w.DType, w.Shape), precision)
		g.Output(g.Input("x", precision, rows, w.Shape[1]).Linear(g.Scope().Weight("w", w.Shape...), g.Scope().Vector("b", w.Shape[0])).Activate(graph.SiLU))
		src := weights.Memory{"w": w, "b": tensortest.Random(rng, 1, tensor.F32, w.Shape[0])}
		checkDecoding(t, one, five, src, g, tensortest.Random(rng, 1, precision, rows, w.Shape[1]))
	}
	for dtype := tensor.F32; dtype <= tensor.Q6_K; dtype++ {
		for rows, width := range map[int]int{1: 601, 2: 5, 3: 300, 4: 768} {
			check(rows, tensor.F32, randomWeights(rng, dtype, 19, max(width/dtype.Block(), 1)*dtype.Block()))
		}
	}
	check(1, tensor.BF16, randomWeights(rng, tensor.BF16, 3, 70))
	check(1, tensor.F32, randomWeights(rng, tensor.I8, 1031, 515)) // several tasks
	for group := 4; group <= 1024; group *= 4 {
		w := randomWeights(rng, tensor.I8, 9, 3*group)
		w.Group = group
		check(2, tensor.F32, w)
	}
}

func TestThinInt8HasTheBitsOfTheRest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][2]int{{3, 5}, {19, 300}, {531, 768}} {
		x := tensortest.Random(rng, 1, tensor.F32, 9, shape[1])
		src := weights.Memory{"w": randomWeights(rng, tensor.BF16, shape[:]...), "b": randomWeights(rng, tensor.F32, shape[0])}
		for _, d := range cpu.Int8Devices(3) {
			first := func(rows int) tensor.Tensor {
				g := graph.New("linear", tensor.F32)
				g.Quantizable = true
				g.Output(g.Input("x", tensor.F32, rows, shape[1]).Linear(g.Scope().Weight("w", shape[:]...), g.Scope().Vector("b", shape[0])))
				return solve(t, nn.Weights{Source: src, Device: d, Quantization: graph.Int8}, g, x.Slice(0, rows))
			}
			for all, rows := first(9), 1; rows <= 4; rows++ {
				tensortest.Close(t, fmt.Sprint(rows, " rows by ", shape, " on ", d.Name()), first(rows), all.Slice(0, rows), 0)
			}
		}
	}
}

func TestThinAttention(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var one, five []*cpu.Device
	for _, name := range cpu.Available() {
		one, five = append(one, device(t, cpu.Options{Kernels: name, Threads: 1})), append(five, device(t, cpu.Options{Kernels: name, Threads: 5}))
	}
	for _, c := range []struct{ heads, groups, dim, keys, count int }{{1, 1, 1, 1, 1}, {6, 2, 21, 40, 11}, {4, 4, 64, 300, 129}, {3, 1, 16, 2200, 2199}} {
		for precision := range tolerances {
			g := graph.New(fmt.Sprint(c, precision), precision)
			cache := func() *graph.Value { return g.Input("cache", precision, c.keys, c.groups, c.dim) }
			g.Output(g.Input("q", precision, 1, c.heads, c.dim).PaddedAttention(cache(), cache(), g.Input("count", tensor.F32, 1), 0.4))
			var inputs []tensor.Tensor
			for _, v := range g.Inputs[:3] {
				inputs = append(inputs, tensortest.Random(rng, 1, precision, v.Shape...))
			}
			checkDecoding(t, one, five, nil, g, slices.Concat(inputs, []tensor.Tensor{tensor.Of([]float32{float32(c.count)}, 1)})...)
		}
	}
}

// Stored records replay to their pixels, and the embedding of a timestep is a product of one row.
func TestOneRowKeepsItsBitsUnlessDecoding(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	x, w := tensortest.Random(rng, 1, tensor.F32, 9, 600), tensortest.Random(rng, 1, tensor.BF16, 40, 600)
	first := func(rows int) tensor.Tensor {
		g := graph.New("linear", tensor.F32)
		g.Output(g.Input("x", tensor.F32, rows, 600).Linear(g.Scope().Weight("w", w.Shape...), nil))
		return solve(t, nn.Weights{Source: weights.Memory{"w": w}, Device: device(t, cpu.Options{})}, g, x.Slice(0, rows))
	}
	tensortest.Close(t, "one row", first(1), first(9).Slice(0, 1), 0)
}
