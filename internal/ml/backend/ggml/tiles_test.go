//go:build cgo

package ggml

import (
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

type operands struct{ *graph.Graph }

func (o operands) x(shape ...int) *graph.Value { return o.Input("x", o.Precision, shape...) }

func (o operands) f32(shape ...int) *graph.Value { return o.Input("x", tensor.F32, shape...) }

// computed is an operand that lies in tiles, as most do.
func (o operands) computed(shape ...int) *graph.Value { return o.x(shape...).Activate(graph.ReLU) }

func convolutionOf(x, w []int, stride [3]int, pad [3][2]int) func(operands) *graph.Value {
	return func(o operands) *graph.Value {
		return o.computed(x...).Conv3D(o.x(w...), o.f32(w[0]), graph.Conv3D{Stride: stride, Pad: pad})
	}
}

var cutCases = map[string]func(operands) *graph.Value{
	"linear": func(o operands) *graph.Value { return o.computed(21, 40).Linear(o.x(70, 40), o.f32(70)) },
	"norm of whole frames": func(o operands) *graph.Value {
		return o.f32(9, 5, 24).LayerNormModulate(o.f32(9, 24), o.f32(9, 24), 1e-6)
	},
	"norm of wide rows": func(o operands) *graph.Value {
		return o.f32(2, 5, narrowRow+8).LayerNormModulate(o.f32(2, narrowRow+8), o.f32(2, narrowRow+8), 0.1).RMSNorm(o.f32(narrowRow+8), 0.1)
	},
	"norm of narrow rows": func(o operands) *graph.Value {
		return o.f32(2, 15, narrowRow).LayerNormModulate(o.f32(2, narrowRow), o.f32(2, narrowRow), 0.1).RMSNorm(o.f32(narrowRow), 0.1)
	},
	"gate within a frame": func(o operands) *graph.Value { return o.f32(2, 37, 24).AddGated(o.f32(2, 24), o.computed(2, 37, 24)) },
	"repeated sum":        func(o operands) *graph.Value { return o.x(3, 37, 24).Add(o.x(1, 37, 24)) },
	"one long row":        func(o operands) *graph.Value { return o.x(1100).Mul(o.x(1100)) },
	"rope": func(o operands) *graph.Value {
		return o.x(19, 3, 16).RMSNorm(o.f32(16), 1e-6).RoPE(o.f32(19, 8), o.f32(19, 8))
	},
	"narrow slices":   func(o operands) *graph.Value { return o.computed(50, 24).Slice(1, 3, 19) },
	"wide slices":     func(o operands) *graph.Value { return o.computed(3, 30, 24).Slice(1, 3, 29) },
	"small transpose": func(o operands) *graph.Value { return o.computed(11, 4, 5, 6).Transpose(1) },
	"tall transpose":  func(o operands) *graph.Value { return o.computed(2, 70, 2, 6).Transpose(1) },
	"wide transpose":  func(o operands) *graph.Value { return o.computed(2, 2, 70, 6).Transpose(1) },
	"upsample":        func(o operands) *graph.Value { return o.computed(2, 7, 9, 5).Upsample2x() },
	"causal conv":     convolutionOf([]int{4, 5, 4, 3}, []int{9, 3, 3, 3, 3}, [3]int{1, 1, 1}, [3][2]int{{2, 0}, {1, 1}, {1, 1}}),
	"halving conv":    convolutionOf([]int{5, 8, 6, 4}, []int{5, 4, 3, 3, 3}, [3]int{2, 2, 2}, [3][2]int{{}, {0, 1}, {0, 1}}),
	"grouped attention": func(o operands) *graph.Value {
		return o.x(11, 6, 32).Attention(o.x(70, 3, 32), o.x(70, 3, 32), nil, 0.2)
	},
	"biased attention": func(o operands) *graph.Value {
		return o.x(11, 3, 8).Attention(o.x(30, 3, 8), o.x(30, 3, 8), o.f32(3, 11, 30), 0.3)
	},
	"causal attention": func(o operands) *graph.Value { return o.x(21, 2, 8).CausalAttention(o.x(30, 1, 8), o.x(30, 1, 8), 0.3) },
	"padded attention": func(o operands) *graph.Value {
		return o.x(21, 2, 32).PaddedAttention(o.x(40, 1, 32), o.x(40, 1, 32), o.f32(1), 0.2)
	},
	"neighborhood attention": func(o operands) *graph.Value {
		op := graph.NeighborhoodAttention{Scale: 0.2, Rows: graph.Window{Length: 3, Size: 2, Stride: 2, Dilation: 1}, Columns: graph.Window{Length: 5, Size: 2, Stride: 2, Dilation: 2}}
		return o.x(30, 3, 32).NeighborhoodAttention(o.x(30, 3, 32), o.x(30, 3, 32), op)
	},
}

// Within these limits, small tensors are cut as a released model's are.
func inSmallTiles(t *testing.T) *Device {
	d := open(t)
	d.largest, d.tile, d.flops = 1<<14, 1<<9, 1<<22
	return d
}

func TestEveryMethodInSmallTiles(t *testing.T) {
	d := inSmallTiles(t)
	for name, build := range cutCases {
		t.Run(name, func(t *testing.T) {
			g, rng := graph.New(name, tensor.BF16), rand.New(rand.NewPCG(1, 2))
			g.Output(build(operands{g}))
			var inputs []tensor.Tensor
			for _, v := range g.Inputs {
				inputs = append(inputs, tensortest.Random(rng, 1, v.DType, v.Shape...))
				if v.Shape.Len() == 1 { // the count of keys
					inputs[len(inputs)-1].Floats()[0] = 27
				}
			}
			want := solve(t, ref.Device{}, g, nil, inputs...)
			for _, method := range d.Methods(g.Outputs[0]) {
				tensortest.Close(t, method.String(), solve(t, withMethod{d, method}, g, nil, inputs...), want, 4e-3)
			}
		})
	}
}

// The stack's parts differ in format, the first is larger than a buffer, and there are too many rows for vectors.
func TestQuantizedWeightsInSmallTiles(t *testing.T) {
	d, rng := inSmallTiles(t), rand.New(rand.NewPCG(1, 2))
	d.tile = 1 << 12
	g := graph.New("stack", tensor.BF16)
	g.Output(operands{g}.x(1, 12, 256).Linear(g.Scope().Stack("qk", []string{"q", "k"}, 70, 256), nil))
	stored := weights.Memory{"q": tensortest.Quantized(rng, tensor.Q8_0, 70, 256), "k": tensortest.Quantized(rng, tensor.Q4_K, 70, 256)}
	x := tensortest.Random(rng, 1e6, tensor.BF16, 1, 12, 256)
	tensortest.Close(t, d.Name(), solve(t, d, g, stored, x), solve(t, ref.Device{}, g, stored, x), 4e-3)

	b := must(d.Load(tensor.BF16, stored["q"], stored["k"]))
	defer b.Close()
	if want := int64(len(stored["q"].Data) + len(stored["k"].Data)); d.used != want {
		t.Errorf("the weights take %d bytes, and are stored in %d", d.used, want)
	}
}

// A cache is shifted by one frame, and what it held is read after the update, as in the VAE.
func TestAnUpdateWaitsForItsReaders(t *testing.T) {
	d, rng := inSmallTiles(t), rand.New(rand.NewPCG(1, 2))
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		g := graph.New("cache", precision)
		cache, x := operands{g}.x(2, 40, 24), operands{g}.x(1, 40, 24)
		all := x.Concat(cache)
		g.Update(cache, all.Slice(0, 0, 2))
		g.Output(all.Activate(graph.ReLU), all.Slice(0, 1, 3))

		s := nn.NewSession(&nn.Weights{Device: d})
		old, frame := tensortest.Random(rng, 1, precision, 2, 40, 24), tensortest.Random(rng, 1, precision, 1, 40, 24)
		state := s.Upload(old)
		out := s.Call(t.Context(), s.Compile(t.Context(), g), "", state, s.Upload(frame))
		want := slices.Concat(frame.Floats(), old.Floats())
		tensortest.Close(t, "the cache", must(s.Download(state)), tensor.Of(want[:2*960], 2, 40, 24), 0)
		tensortest.Close(t, "its copy", must(s.Download(out[1])), old, 0)
		for i := range want {
			want[i] = max(want[i], 0)
		}
		tensortest.Close(t, "its reader", must(s.Download(out[0])), tensor.Of(want, 3, 40, 24), 0)
		s.Close()
	}
}
