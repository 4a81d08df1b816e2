package optest

import (
	"fmt"
	"math"

	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

type testCase struct {
	name      string
	deviation float64 // of the inputs
	build     func(b builder) *graph.Value
}

// A builder declares a case's operands.
type builder struct {
	g      *graph.Graph
	counts map[*graph.Value]float32 // the inputs that are not random
}

func (b builder) count(n int) *graph.Value {
	v := b.f32(1)
	b.counts[v] = float32(n)
	return v
}

func (b builder) x(shape ...int) *graph.Value { return b.g.Input("x", b.g.Precision, shape...) }

func (b builder) f32(shape ...int) *graph.Value { return b.g.Input("x", tensor.F32, shape...) }

func (b builder) weight(shape ...int) *graph.Value { return b.g.Scope().Weight("weight", shape...) }

func (b builder) stack(out, in int) *graph.Value {
	return b.g.Scope().Stack("stack", []string{"a", "b", "c"}, out, in)
}

func (b builder) vector(n int) *graph.Value { return b.g.Scope().Vector("vector", n) }

var linearSizes = [][3]int{{1, 1, 1}, {1, 68, 5}, {12, 64, 32}, {13, 33, 65}, {7, 1101, 19}, {3, 40, 1030}, {1600, 5, 3}}

// The sizes straddle vector widths, tiles and cache blocks, and include odd ones and 1.
func cases() []testCase {
	var all []testCase
	add := func(name string, deviation float64, build func(b builder) *graph.Value) {
		all = append(all, testCase{name, deviation, build})
	}

	for _, s := range linearSizes {
		add(fmt.Sprint("linear", s), 1, func(b builder) *graph.Value { return b.x(s[0], s[1]).Linear(b.weight(s[2], s[1]), nil) })
	}
	add("linear with bias", 1, func(b builder) *graph.Value { return b.x(2, 9, 31).Linear(b.weight(150, 31), b.vector(150)) })
	add("linear in float32", 1, func(b builder) *graph.Value { return b.f32(5, 48).LinearF32(b.weight(17, 48), nil) })
	for _, dim := range []int{13, 32} {
		add(fmt.Sprint("stack on one input ", dim), 1, func(b builder) *graph.Value { return b.x(1, 5, 24).Linear(b.stack(dim, 24), nil) })
		add(fmt.Sprint("stack on an input each ", dim), 1, func(b builder) *graph.Value { return b.x(3, 5, dim).LinearF32(b.stack(9, dim), nil) })
		add(fmt.Sprint("parts ", dim), 1, func(b builder) *graph.Value {
			given, computed := b.x(2, 2, 3, dim).Unstack()[1].Unstack(), b.x(3, 3, dim).Activate(graph.ReLU).Unstack()
			return given[1].Concat(computed[2], given[0], computed[1])
		})
		add(fmt.Sprint("repeated sum ", dim), 1, func(b builder) *graph.Value { return b.x(4, 3, dim).Add(b.x(1, 3, dim)) })
		add(fmt.Sprint("product and activation ", dim), 0.2, func(b builder) *graph.Value {
			return b.x(70, 24).LinearF32(b.weight(dim, 24), b.vector(dim)).Activate(graph.GELU)
		})
		add(fmt.Sprint("activation of a product that is read again ", dim), 0.2, func(b builder) *graph.Value {
			y := b.x(7, 24).Linear(b.weight(dim, 24), nil)
			return y.Activate(graph.ReLU).Concat(y)
		})
		add(fmt.Sprint("gated sum and its norm ", dim), 1, func(b builder) *graph.Value {
			sum := b.f32(3, 5, dim).AddGated(b.f32(3, dim), b.x(3, 5, dim))
			return sum.LayerNormModulate(b.f32(3, dim), b.f32(3, dim), 1e-6).Cast(tensor.F32).Concat(sum)
		})
	}

	one, causal := [3]int{1, 1, 1}, [3][2]int{{2, 0}, {1, 1}, {1, 1}}
	for _, c := range []struct {
		name string
		x, w []int
		op   graph.Conv3D
	}{
		{"first frame", []int{1, 15, 14, 3}, []int{5, 3, 3, 3, 3}, graph.Conv3D{Stride: one, Pad: causal}},
		{"causal", []int{3, 3, 4, 5}, []int{35, 5, 3, 3, 3}, graph.Conv3D{Stride: one, Pad: causal}},
		{"cached", []int{40, 1, 1, 7}, []int{3, 7, 3, 3, 3}, graph.Conv3D{Stride: one, Pad: [3][2]int{{}, {1, 1}, {1, 1}}}},
		{"deep", []int{1, 2, 3, 271}, []int{4, 271, 1, 3, 3}, graph.Conv3D{Stride: one, Pad: [3][2]int{{}, {1, 1}, {1, 1}}}},
		{"halving space", []int{2, 6, 8, 4}, []int{6, 4, 1, 3, 3}, graph.Conv3D{Stride: [3]int{1, 2, 2}, Pad: [3][2]int{{}, {0, 1}, {0, 1}}}},
		{"halving time", []int{5, 2, 3, 16}, []int{8, 16, 3, 1, 1}, graph.Conv3D{Stride: [3]int{2, 1, 1}}},
		{"pointwise", []int{2, 3, 3, 33}, []int{34, 33, 1, 1, 1}, graph.Conv3D{Stride: one}},
	} {
		add("conv "+c.name, 1, func(b builder) *graph.Value { return b.x(c.x...).Conv3D(b.weight(c.w...), b.vector(c.w[0]), c.op) })
	}

	for _, c := range []struct {
		queries, keys, heads, dim int
		bias                      []int
		sharpness                 float64
	}{
		{1, 1, 1, 1, nil, 1},
		{13, 17, 3, 5, nil, 1},
		{24, 64, 2, 128, nil, 1},
		{5, 603, 2, 16, nil, 4},
		{200, 9, 1, 6, nil, 1},
		{4, 6, 1, 390, nil, 1},
		{60, 35, 3, 8, []int{3, 60, 35}, 1},
		{55, 270, 2, 4, []int{1, 1, 270}, 1},
		{67, 387, 12, 3, []int{1, 67, 387}, 2}, // with this many heads, a head is one task
		{2, 1000, 250, 1, nil, 1},              // too many to pack at once
	} {
		add(fmt.Sprint("attention", c), 1, func(b builder) *graph.Value {
			q, k, v := b.x(c.queries, c.heads, c.dim), b.x(c.keys, c.heads, c.dim), b.x(c.keys, c.heads, c.dim)
			var bias *graph.Value
			if c.bias != nil {
				bias = b.f32(c.bias...)
			}
			return q.Attention(k, v, bias, float32(c.sharpness/math.Sqrt(float64(c.dim))))
		})
	}
	for _, c := range []struct {
		queries, keys, heads, groups, dim int
		bias                              []int
	}{
		{13, 17, 6, 2, 5, nil},
		{20, 40, 4, 1, 32, nil},
		{9, 11, 6, 3, 8, []int{6, 9, 11}},
		{2, 1000, 500, 250, 1, nil}, // too many to pack at once
	} {
		add(fmt.Sprint("grouped attention", c), 1, func(b builder) *graph.Value {
			q, k, v := b.x(c.queries, c.heads, c.dim), b.x(c.keys, c.groups, c.dim), b.x(c.keys, c.groups, c.dim)
			var bias *graph.Value
			if c.bias != nil {
				bias = b.f32(c.bias...)
			}
			return q.Attention(k, v, bias, 0.3)
		})
	}
	for _, c := range []struct{ queries, keys, heads, groups, dim int }{
		{1, 1, 1, 1, 1}, {1, 9, 2, 1, 4}, {40, 40, 4, 2, 32}, {13, 30, 3, 3, 5}, {401, 401, 1, 1, 4}, {70, 420, 2, 1, 3},
	} {
		add(fmt.Sprint("causal attention", c), 1, func(b builder) *graph.Value {
			return b.x(c.queries, c.heads, c.dim).CausalAttention(b.x(c.keys, c.groups, c.dim), b.x(c.keys, c.groups, c.dim), 0.3)
		})
	}
	for _, c := range []struct{ count, keys, dim int }{{1, 7, 3}, {21, 40, 32}, {40, 40, 32}, {203, 400, 4}} {
		add(fmt.Sprint("padded attention", c), 1, func(b builder) *graph.Value {
			return b.x(18, 4, c.dim).PaddedAttention(b.x(c.keys, 2, c.dim), b.x(c.keys, 2, c.dim), b.count(c.count), 0.3)
		})
	}
	add("causal attention with huge scores", 100, func(b builder) *graph.Value {
		return b.x(30, 2, 4).CausalAttention(b.x(30, 2, 4), b.x(30, 2, 4), 1)
	})
	for _, c := range []struct {
		frames, heads, dim int
		rows, columns      [4]int // length, size, stride, dilation
	}{
		{1, 1, 1, [4]int{1, 1, 1, 1}, [4]int{1, 1, 1, 1}},
		{2, 3, 5, [4]int{7, 2, 1, 3}, [4]int{9, 4, 3, 2}},  // classes of unequal lengths
		{3, 2, 32, [4]int{5, 3, 2, 1}, [4]int{8, 5, 2, 1}}, // fused, but not in whole pages
		{8, 2, 32, [4]int{2, 2, 1, 1}, [4]int{16, 6, 2, 1}},
		{12, 1, 32, [4]int{8, 4, 1, 2}, [4]int{8, 6, 2, 1}},  // tiles of three pages
		{45, 1, 4, [4]int{3, 3, 1, 1}, [4]int{6, 3, 1, 2}},   // tiles of several blocks
		{1, 90, 64, [4]int{1, 1, 1, 1}, [4]int{48, 2, 1, 1}}, // with AVX-512, too many to pack at once
	} {
		add(fmt.Sprint("neighborhood attention", c), 1, func(b builder) *graph.Value {
			window := func(w [4]int) graph.Window {
				return graph.Window{Length: w[0], Size: w[1], Stride: w[2], Dilation: w[3]}
			}
			op := graph.NeighborhoodAttention{Scale: float32(1 / math.Sqrt(float64(c.dim))), Rows: window(c.rows), Columns: window(c.columns)}
			x := func() *graph.Value { return b.x(c.frames*op.Cells(), c.heads, c.dim) }
			return x().NeighborhoodAttention(x(), x(), op)
		})
	}
	// Scores in the tens of thousands overflow a softmax that forgets its maximum.
	add("attention with huge scores", 100, func(b builder) *graph.Value {
		return b.x(9, 2, 4).Attention(b.x(300, 2, 4), b.x(300, 2, 4), nil, 1)
	})

	for _, s := range [][3]int{{1, 1, 2}, {2, 3, 14}, {3, 5, 64}, {3, 700, 38}} {
		f, p, d := s[0], s[1], s[2]
		add(fmt.Sprint("layernorm", s), 1, func(b builder) *graph.Value {
			return b.f32(f, p, d).LayerNormModulate(b.f32(f, d), b.f32(f, d), 0.1)
		})
		add(fmt.Sprint("rmsnorm", s), 1, func(b builder) *graph.Value { return b.x(f, p, d).RMSNorm(b.vector(d), 0.1) })
		add(fmt.Sprint("rope", s), 1, func(b builder) *graph.Value { return b.x(p, f, d).RoPE(b.f32(p, d/2), b.f32(p, d/2)) })
		add(fmt.Sprint("add", s), 1, func(b builder) *graph.Value { return b.f32(f, p, d).Add(b.x(f, p, d)) })
		add(fmt.Sprint("mul", s), 1, func(b builder) *graph.Value { return b.x(f, p, d).Mul(b.x(f, p, d)) })
		add(fmt.Sprint("add gated", s), 1, func(b builder) *graph.Value { return b.f32(f, p, d).AddGated(b.f32(f, d), b.x(f, p, d)) })
		add(fmt.Sprint("add gated in one format", s), 1, func(b builder) *graph.Value { return b.x(f, p, d).AddGated(b.f32(f, d), b.x(f, p, d)) })
	}
	add("rmsnorm of tiny values", 1e-10, func(b builder) *graph.Value { return b.x(4, 24).RMSNorm(b.vector(24), 1e-26) })

	for name, f := range map[string]graph.Activation{"relu": graph.ReLU, "silu": graph.SiLU, "gelu": graph.GELU, "relu2": graph.ReLU2, "gelu by tanh": graph.GELUTanh} {
		for _, deviation := range []float64{1, 100} {
			add(fmt.Sprint(name, " of ", deviation), deviation, func(b builder) *graph.Value { return b.x(7, 131).Activate(f) })
		}
	}
	add("mul of two formats", 1, func(b builder) *graph.Value { return b.f32(3, 45).Mul(b.x(3, 45)) })
	add("cast", 1, func(b builder) *graph.Value { return b.f32(3, 45).Cast(tensor.BF16).Cast(tensor.F32) })

	for axis := range 3 {
		add(fmt.Sprint("slice ", axis), 1, func(b builder) *graph.Value { return b.x(5, 6, 7).Slice(axis, 1, 4) })
		add(fmt.Sprint("transpose ", axis), 1, func(b builder) *graph.Value { return b.x(2, 3, 4, 5).Transpose(axis) })
	}
	add("slice of a weight", 1, func(b builder) *graph.Value { return b.x(2, 9).Add(b.weight(4, 9).Slice(0, 1, 3)) })
	add("concat", 1, func(b builder) *graph.Value { return b.x(2, 7).Concat(b.x(1, 7), b.x(3, 7)) })
	add("concat of an odd length and an even one", 1, func(b builder) *graph.Value { return b.x(3).Concat(b.x(16)) })
	add("slice at an odd offset", 1, func(b builder) *graph.Value { return b.x(3, 24).Slice(1, 3, 19) })
	add("upsample", 1, func(b builder) *graph.Value { return b.x(2, 31, 41, 7).Upsample2x() })
	add("a norm that is read twice", 1, func(b builder) *graph.Value {
		x := b.x(5, 24).RMSNorm(b.vector(24), 0.1)
		return x.Activate(graph.SiLU).Add(x)
	})
	add("a norm of an input that is then updated", 1, func(b builder) *graph.Value {
		x := b.x(5, 24)
		norm := x.RMSNorm(b.vector(24), 0.1)
		b.g.Update(x, b.x(5, 24).Activate(graph.ReLU))
		return norm.Activate(graph.SiLU)
	})

	for _, s := range [][4]int{{1, 1, 1, 1}, {2, 15, 14, 5}} {
		add(fmt.Sprint("conv of an upsampling", s), 1, func(b builder) *graph.Value {
			op := graph.Conv3D{Stride: one, Pad: [3][2]int{{}, {1, 1}, {1, 1}}}
			return b.x(s[:]...).Upsample2x().Conv3D(b.weight(35, s[3], 1, 3, 3), b.vector(35), op)
		})
	}
	add("values that share scratch", 1, func(b builder) *graph.Value {
		x := b.f32(6, 40).Activate(graph.SiLU)
		wide := x.Concat(x.Activate(graph.ReLU), x).Reshape(-1, 3, 8).Transpose(0).Reshape(18, 40)
		return x.Add(wide.Slice(0, 6, 12)).Add(x).Reshape(240)
	})
	for _, p := range probe.All {
		add(p.Name, 1, func(b builder) *graph.Value { return p.Build(probe.Operands{Graph: b.g}) })
	}
	return all
}
