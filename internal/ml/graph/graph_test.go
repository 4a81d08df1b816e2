package graph_test

import (
	"strings"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func TestMistakes(t *testing.T) {
	for want, build := range map[string]func(g *graph.Graph, x *graph.Value){
		"Linear needs x [..., in], w [out, in] and bias [out], got x fp32[2, 6] and ff.2.weight bf16[3, 5]": func(g *graph.Graph, x *graph.Value) {
			// Only the first mistake is reported, and building goes on.
			x.Linear(g.Scope().At("ff", 2).Weight("weight", 3, 5), nil).Reshape(7).Upsample2x()
		},
		"Reshape to [-1, 5]":       func(_ *graph.Graph, x *graph.Value) { x.Reshape(-1, 5) },
		"Slice needs indices 4 to": func(_ *graph.Graph, x *graph.Value) { x.Slice(1, 4, 7) },
		"Chunk needs":              func(_ *graph.Graph, x *graph.Value) { x.Chunk(4) },
		"Add needs":                func(_ *graph.Graph, x *graph.Value) { x.Add(x.Transpose(0)) },
		"Concat needs":             func(_ *graph.Graph, x *graph.Value) { x.Concat(x.Cast(tensor.BF16)) },
		"Attention needs q":        func(_ *graph.Graph, x *graph.Value) { x.Attention(x, x, nil, 1) },
		"Mul needs":                func(_ *graph.Graph, x *graph.Value) { x.Mul(x.Transpose(0)) },
		"a divisor of heads": func(_ *graph.Graph, x *graph.Value) {
			k := x.Reshape(3, 2, 2)
			x.Reshape(2, 3, 2).Attention(k, k, nil, 1)
		},
		"a key for each query": func(_ *graph.Graph, x *graph.Value) {
			k := x.Reshape(2, 3, 2)
			x.Reshape(2, 3, 2).Concat(k).CausalAttention(k, k, 1)
		},
		"needs a count":    func(_ *graph.Graph, x *graph.Value) { k := x.Reshape(2, 3, 2); k.PaddedAttention(k, k, x, 1) },
		"cannot be empty":  func(g *graph.Graph, _ *graph.Value) { g.Input("y", tensor.F32, 0) },
		"must be computed": func(g *graph.Graph, x *graph.Value) { g.Output(x.Reshape(12)) },
		"given whole":      func(g *graph.Graph, x *graph.Value) { g.Output(x.Add(x).Unstack()[0]) },
		"Unstack needs":    func(_ *graph.Graph, x *graph.Value) { x.Reshape(12).Unstack() },
		"Linear with a stack": func(g *graph.Graph, x *graph.Value) {
			x.Reshape(2, 1, 6).Linear(g.Scope().Stack("w", []string{"a", "b", "c"}, 4, 6), nil)
		},
		"and once":   func(g *graph.Graph, x *graph.Value) { y := x.Add(x); g.Output(y, y.Reshape(12)) },
		"still read": func(g *graph.Graph, x *graph.Value) { g.Update(x, x.Add(x)) },
		"read after its Update": func(g *graph.Graph, x *graph.Value) {
			g.Update(x, x.Add(x).Activate(graph.ReLU))
			x.Activate(graph.ReLU)
		},
		"another graph": func(_ *graph.Graph, x *graph.Value) {
			x.Add(graph.New("other", tensor.F32).Input("y", tensor.F32, 2, 6))
		},
		"a kernel that fits": func(g *graph.Graph, x *graph.Value) {
			x.Reshape(1, 2, 6, 1).Conv3D(g.Scope().Weight("w", 1, 1, 3, 1, 1), nil, graph.Conv3D{Stride: [3]int{1, 1, 1}})
		},
	} {
		g := graph.New("test", tensor.BF16)
		build(g, g.Input("x", tensor.F32, 2, 6))
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestResidualStreamStaysFloat32(t *testing.T) {
	g := graph.New("test", tensor.BF16)
	x := g.Input("x", tensor.F32, 2, 6)
	h := x.RMSNorm(g.Scope().Vector("gain", 6), 1e-6).Linear(g.Scope().Weight("w", 6, 6), nil)
	if sum := x.Add(h); g.Err() != nil || h.DType != tensor.BF16 || sum.DType != tensor.F32 {
		t.Errorf("got %v and %v (%v)", h, sum, g.Err())
	}
}

func TestFLOPs(t *testing.T) {
	g := graph.New("test", tensor.BF16)
	x := g.Input("x", tensor.F32, 5, 2, 3).Linear(g.Scope().Weight("w", 7, 3), nil)
	keys := g.Input("keys", tensor.F32, 11, 2, 7)
	x = x.Attention(keys, keys, nil, 1).Activate(graph.GELU)
	x.Reshape(1, 5, 2, 7).Conv3D(g.Scope().Weight("kernel", 4, 7, 1, 3, 1), nil, graph.Conv3D{Stride: [3]int{1, 1, 1}})
	want := graph.FLOPs{Linear: 2 * 10 * 3 * 7, Attention: 4 * 5 * 11 * 2 * 7, Conv: 2 * (3 * 2) * 4 * (7 * 3)}
	if got := g.FLOPs(); got != want || got.Plus(got.Times(2)).Total() != 3*(420+3080+1008) {
		t.Errorf("got %+v, want %+v (%v)", got, want, g.Err())
	}
}
