package probe

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A Probe is a graph of one operator, or of a few that a device may fuse.
type Probe struct {
	Name  string
	Build func(Operands) *graph.Value
}

// Operands declares a probe's operands.
type Operands struct{ *graph.Graph }

func (o Operands) x(shape ...int) *graph.Value { return o.Input("x", o.Precision, shape...) }

func (o Operands) f32(shape ...int) *graph.Value { return o.Input("x", tensor.F32, shape...) }

func (o Operands) weight(shape ...int) *graph.Value { return o.Scope().Weight("weight", shape...) }

func (o Operands) vector(n int) *graph.Value { return o.Scope().Vector("vector", n) }

func convolution(x, w []int, stride [3]int, pad [3][2]int) func(Operands) *graph.Value {
	return func(o Operands) *graph.Value {
		return o.x(x...).Conv3D(o.weight(w...), o.vector(w[0]), graph.Conv3D{Stride: stride, Pad: pad})
	}
}

func neighborhood(frames int, columns graph.Window) func(Operands) *graph.Value {
	op := graph.NeighborhoodAttention{Scale: 0.088, Rows: graph.Window{Length: 2, Size: 2, Stride: 1, Dilation: 1}, Columns: columns}
	return func(o Operands) *graph.Value {
		x := func() *graph.Value { return o.x(frames*op.Cells(), 2, 128) }
		return x().NeighborhoodAttention(x(), x(), op)
	}
}

// KeysCounted is how many keys the padded attention sees. It is the value of the input named count.
const KeysCounted = 37

var one = [3]int{1, 1, 1}

// All lists the probes.
var All = []Probe{
	{"a linear layer", func(o Operands) *graph.Value { return o.x(24, 2048).Linear(o.weight(48, 2048), nil) }},
	{"the patch embedding", func(o Operands) *graph.Value { return o.f32(40, 68).LinearF32(o.weight(256, 68), nil) }},
	{"a stack of products", func(o Operands) *graph.Value {
		return o.x(1, 24, 256).Linear(o.Scope().Stack("qkv", []string{"q", "k", "v"}, 48, 256), nil)
	}},
	{"the transformer's attention", func(o Operands) *graph.Value {
		return o.x(136, 2, 128).Attention(o.x(150, 2, 128), o.x(150, 2, 128), nil, 0.088)
	}},
	{"attention with grouped heads", func(o Operands) *graph.Value {
		return o.x(40, 4, 128).Attention(o.x(50, 2, 128), o.x(50, 2, 128), nil, 0.088)
	}},
	{"attention to a padded text", func(o Operands) *graph.Value {
		return o.x(40, 4, 128).PaddedAttention(o.x(64, 2, 128), o.x(64, 2, 128), o.Input("count", tensor.F32, 1), 0.088)
	}},
	{"a language model's attention", func(o Operands) *graph.Value {
		return o.x(21, 4, 128).CausalAttention(o.x(24, 2, 128), o.x(24, 2, 128), 0.088)
	}},
	{"sparse attention in pages", neighborhood(4, graph.Window{Length: 20, Size: 12, Stride: 4, Dilation: 1})},
	{"sparse attention, gathered", neighborhood(3, graph.Window{Length: 7, Size: 4, Stride: 3, Dilation: 1})},
	{"T5's attention", func(o Operands) *graph.Value {
		return o.x(21, 4, 128).Attention(o.x(21, 4, 128), o.x(21, 4, 128), o.f32(4, 21, 21), 0.088)
	}},
	{"the VAE's attention", func(o Operands) *graph.Value {
		return o.x(24, 1, 384).Attention(o.x(24, 1, 384), o.x(24, 1, 384), nil, 0.051)
	}},
	{"a causal convolution", convolution([]int{4, 5, 6, 96}, []int{16, 96, 3, 3, 3}, one, [3][2]int{{}, {1, 1}, {1, 1}})},
	{"a first frame's convolution", convolution([]int{1, 9, 10, 96}, []int{3, 96, 3, 3, 3}, one, [3][2]int{{2, 0}, {1, 1}, {1, 1}})},
	{"a halving convolution", convolution([]int{2, 6, 8, 96}, []int{8, 96, 1, 3, 3}, [3]int{1, 2, 2}, [3][2]int{{}, {0, 1}, {0, 1}})},
	{"a modulated layer norm", func(o Operands) *graph.Value {
		return o.f32(2, 2, 2560).LayerNormModulate(o.f32(2, 2560), o.f32(2, 2560), 1e-6)
	}},
	{"a gated residual with its norm", func(o Operands) *graph.Value {
		gate, shift, scale := o.f32(2, 2560), o.f32(2, 2560), o.f32(2, 2560)
		return o.f32(2, 2, 2560).AddGated(gate, o.x(2, 2, 2560)).LayerNormModulate(shift, scale, 1e-6)
	}},
	{"T5's norm", func(o Operands) *graph.Value { return o.f32(5, 1024).RMSNorm(o.vector(1024), 1e-6) }},
	{"a norm with RoPE", func(o Operands) *graph.Value {
		return o.x(19, 3, 128).RMSNorm(o.vector(128), 1e-5).RoPE(o.f32(19, 64), o.f32(19, 64))
	}},
	{"a norm with SiLU", func(o Operands) *graph.Value { return o.x(37, 96).RMSNorm(o.vector(96), 1e-26).Activate(graph.SiLU) }},
	{"GELU and the gated residual", func(o Operands) *graph.Value {
		return o.f32(3, 5, 256).AddGated(o.f32(3, 256), o.x(3, 5, 256).Activate(graph.GELU))
	}},
	{"a gated MLP's product", func(o Operands) *graph.Value { return o.x(7, 256).Activate(graph.SiLU).Mul(o.x(7, 256)) }},
	{"copies and upsampling", func(o Operands) *graph.Value {
		x := o.x(2, 3, 5, 96).Concat(o.x(1, 3, 5, 96)).Slice(0, 1, 3).Transpose(1).Upsample2x()
		return x.Add(o.x(x.Shape...))
	}},
}
