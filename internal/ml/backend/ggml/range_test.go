//go:build cgo

package ggml

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

func solve(t *testing.T, d backend.Device, g *graph.Graph, params weights.Memory, inputs ...tensor.Tensor) tensor.Tensor {
	t.Helper()
	w := &nn.Weights{Source: params, Device: d, Precision: g.Precision}
	defer func() { _ = w.Release() }()
	s := nn.NewSession(w)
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

// normal is the distribution of an operand.
type normal struct{ mean, deviation float64 }

func (n normal) sample(rng *rand.Rand, v *graph.Value) tensor.Tensor {
	x := tensortest.Random(rng, n.deviation, tensor.F32, v.Shape...)
	for i := range x.Floats() {
		x.Floats()[i] += float32(n.mean)
	}
	return x.To(v.DType)
}

// fp16 ends at 65,504, and its normal numbers begin at 6e-5.
func TestValuesBeyondFP16(t *testing.T) {
	attention := func(g *graph.Graph) *graph.Value {
		q, k, v := g.Input("q", g.Precision, 16, 2, 32), g.Input("k", g.Precision, 70, 1, 32), g.Input("v", g.Precision, 70, 1, 32)
		return q.Attention(k, v, nil, 0.18)
	}
	product := func(rows int) func(*graph.Graph) *graph.Value {
		return func(g *graph.Graph) *graph.Value {
			return g.Input("x", g.Precision, rows, 64).Linear(g.Input("w", g.Precision, 16, 64), nil)
		}
	}
	linear, vectors := product(fewRows+1), product(fewRows)
	conv := func(g *graph.Graph) *graph.Value {
		return g.Input("x", g.Precision, 3, 6, 6, 8).Conv3D(g.Input("w", g.Precision, 8, 8, 3, 3, 3), nil, graph.Conv3D{Stride: [3]int{1, 1, 1}})
	}
	one, huge, tiny := normal{0, 1}, normal{0, 1e6}, normal{0, 1e-6}
	d := open(t)
	for _, c := range []struct {
		name     string
		build    func(*graph.Graph) *graph.Value
		operands []normal
	}{
		{"huge values", attention, []normal{one, one, huge}},
		{"tiny values", attention, []normal{one, one, tiny}},
		{"huge keys", attention, []normal{tiny, huge, one}},
		{"huge queries", attention, []normal{huge, tiny, one}},
		{"huge scores", attention, []normal{huge, huge, huge}},
		{"a product of huge rows", linear, []normal{huge, one}},
		{"a product of huge weights", linear, []normal{tiny, huge}},
		{"a product of huge vectors", vectors, []normal{huge, huge}},
		{"a convolution of huge pixels", conv, []normal{huge, one}},
	} {
		for precision, tolerance := range map[tensor.DType]float64{tensor.BF16: 4e-3, tensor.F32: 1e-5} {
			t.Run(c.name+"/"+precision.String(), func(t *testing.T) {
				g, rng := graph.New(c.name, precision), rand.New(rand.NewPCG(1, 2))
				g.Output(c.build(g))
				var inputs []tensor.Tensor
				for i, operand := range c.operands {
					inputs = append(inputs, operand.sample(rng, g.Inputs[i]))
				}
				want, methods := solve(t, ref.Device{}, g, nil, inputs...), d.Methods(g.Outputs[0])
				if _, attends := g.Outputs[0].Op.(graph.Attention); attends && precision == tensor.BF16 && !slices.Contains(methods, flash) {
					t.Fatal("flash attention is not tried")
				}
				for _, method := range methods {
					tensortest.Close(t, method.String(), solve(t, withMethod{d, method}, g, nil, inputs...), want, tolerance)
				}
			})
		}
	}
}

// Flash attention keeps its running sum in fp16, where 20,000 values of about 300 neither fit nor add up.
func TestALongSumOfLikeValues(t *testing.T) {
	d, g, rng := open(t), graph.New("attention", tensor.BF16), rand.New(rand.NewPCG(1, 2))
	q, k, v := g.Input("q", g.Precision, 16, 2, 32), g.Input("k", g.Precision, 20000, 1, 32), g.Input("v", g.Precision, 20000, 1, 32)
	g.Output(q.Attention(k, v, nil, 0.18))
	inputs := []tensor.Tensor{normal{0, 1e-3}.sample(rng, q), normal{0, 1}.sample(rng, k), normal{300, 1}.sample(rng, v)}
	tensortest.Close(t, d.Name(), solve(t, withMethod{d, flash}, g, nil, inputs...), solve(t, ref.Device{}, g, nil, inputs...), 4e-3)
}

// A GPU's matrix cores convolve in fp16, but lavapipe does not. So this looks at what the kernel is given.
func TestAConvolutionIsGivenPixelsWithinFP16(t *testing.T) {
	d, g := open(t), graph.New("conv", tensor.BF16)
	x := g.Input("x", g.Precision, 1, 6, 6, 8)
	g.Output(x.Conv3D(g.Input("w", g.Precision, 8, 8, 1, 3, 3), nil, graph.Conv3D{Stride: [3]int{1, 1, 1}}))
	p := must(withMethod{d, direct2D}.Compile(t.Context(), g))
	kernel := opsNamed(p, "conv_2d_direct")[0]
	for _, plan := range p.(*program).plans {
		plan.ops = plan.ops[:slices.Index(plan.ops, kernel)]
	}
	var buffers []backend.Buffer
	for _, bytes := range []int64{x.Bytes(), g.Inputs[1].Bytes(), g.Outputs[0].Bytes(), p.Scratch()} {
		buffers = append(buffers, must(d.Alloc(bytes)))
		defer buffers[len(buffers)-1].Close()
	}
	pixels, scratch := kernel.in[1], buffers[3]
	for _, size := range []float64{1e6, 1e-6} {
		given := make([]float32, pixels.len())
		err := errors.Join(
			buffers[0].Write(normal{0, size}.sample(rand.New(rand.NewPCG(1, 2)), x).Data),
			p.Run(t.Context(), buffers[:2], buffers[2:3], scratch),
			scratch.Slice(pixels.block.offset, pixels.reach()).Read(tensor.Bytes(given)),
		)
		if largest := slices.Max(given); err != nil || largest < 1 || largest > 10 {
			t.Errorf("pixels of about %g reach the kernel as up to %g (%v)", size, largest, err)
		}
	}
}

// The scaling must see every token: the models have a few whose values dwarf the others'.
func TestOneHugeValueAtTheEnd(t *testing.T) {
	d, g, rng := open(t), graph.New("attention", tensor.BF16), rand.New(rand.NewPCG(1, 2))
	q, k, v := g.Input("q", g.Precision, 16, 2, 32), g.Input("k", g.Precision, 70, 1, 32), g.Input("v", g.Precision, 70, 1, 32)
	g.Output(q.Attention(k, v, nil, 0.18))
	inputs := []tensor.Tensor{normal{0, 1}.sample(rng, q), normal{0, 1}.sample(rng, k), normal{0, 1}.sample(rng, v)}
	copy(inputs[2].Slice(69, 70).Data, tensortest.Random(rng, 1e6, v.DType, 1, 1, 32).Data)
	tensortest.Close(t, d.Name(), solve(t, withMethod{d, flash}, g, nil, inputs...), solve(t, ref.Device{}, g, nil, inputs...), 4e-3)
}
