//go:build cgo

package ggml

import (
	"cmp"
	"fmt"
	"slices"

	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A lowering restates a graph as ggml's operators on tiles. Values are float32 between them, which is all that most kernels read.
type lowering struct {
	builder
	precision tensor.DType
	values    map[*graph.Value]array
}

// lower returns the ops of a graph in the order in which they run. given has the arrays of its inputs, parameters and outputs.
func lower(g *graph.Graph, method func(*graph.Value) safety.Method, given []array, lim limits) ([]*op, error) {
	l := &lowering{builder{limits: lim, readers: map[*block][]*op{}}, g.Precision, map[*graph.Value]array{}}
	for i, v := range slices.Concat(g.Inputs, g.Params) {
		l.values[v] = given[i]
	}
	for _, node := range g.Nodes {
		l.node = node
		l.values[node] = l.compute(node, method(node))
		if l.err != nil {
			return nil, l.err
		}
	}

	var stores []store
	for _, u := range g.Updates {
		stores = append(stores, store{value: u.Value, to: l.values[u.Input]})
	}
	for i, v := range g.Outputs {
		stores = append(stores, store{value: v, to: given[len(g.Inputs)+len(g.Params)+i]})
	}
	slices.SortStableFunc(stores, func(a, b store) int {
		return cmp.Compare(slices.Index(g.Nodes, a.value), slices.Index(g.Nodes, b.value))
	})
	for i := range stores {
		stores[i].copies = l.copiesFor(stores[i], stores)
	}
	return l.schedule(stores), l.err
}

func (l *lowering) compute(node *graph.Value, method safety.Method) array {
	in := make([]array, len(node.Args))
	for i, arg := range node.Args {
		in[i] = l.values[arg]
	}
	x, width := in[0], node.Shape.Last()
	switch op := node.Op.(type) {
	case graph.Linear:
		return l.linear(node, in)
	case graph.Conv3D:
		return l.convolve(node, in, method)
	case graph.Attention:
		return l.attention(node, in, op.Scale, method, l.denseAttention)
	case graph.NeighborhoodAttention:
		return l.attention(node, in, op.Scale, method, l.neighborhoodAttention)
	case graph.LayerNormModulate:
		return l.perFrame(node, func(x view, _ span, frames func(array) view) view {
			gain := l.binary("add", frames(in[2]), l.filled(1, 1))
			return l.binary("add", l.binary("mul", l.layerNorm(x, op.Eps), gain), frames(in[1]))
		}, x)
	case graph.AddGated:
		return l.perFrame(node, func(x view, rows span, frames func(array) view) view {
			return l.binary("add", x, l.binary("mul", l.floats(in[2], rows, width).as(x.shape[:]...), frames(in[1])))
		}, x, in[2])
	case graph.RMSNorm:
		gain := l.floats(in[1], span{0, 1}, width)
		return l.each(l.byRows(width), func(x view, _ span) view { return l.binary("mul", l.rmsNorm(x, op.Eps), gain) }, x)
	case graph.RoPE:
		return l.rope(node.Shape, x, in[1], in[2])
	case graph.Activation:
		return l.each(l.byElements(width), func(x view, _ span) view { return l.activate(op, x) }, x)
	case graph.Add:
		return l.elementwise("add", x, in[1], node.Args[1].Shape.Last())
	case graph.Mul:
		return l.elementwise("mul", x, in[1], width)
	case graph.Cast:
		if node.DType == tensor.F32 {
			return x
		}
		return l.each(l.byElements(width), func(x view, _ span) view { return l.narrow(x) }, x)
	case graph.Reshape:
		return x
	case graph.Part:
		return x.rows(span{op.Index, 1}, node.Shape.Len())
	case graph.Concat:
		var out array
		for _, a := range in {
			out.add(a.pieces...)
		}
		return out
	case graph.Slice:
		inner := node.Shape[op.Axis+1:].Len()
		return l.columns(x, node.Args[0].Shape[op.Axis]*inner, span{op.From * inner, node.Shape[op.Axis] * inner})
	case graph.Transpose:
		return l.transpose(x, node.Args[0].Shape[op.Axis:])
	case graph.Upsample2x:
		return l.upsample(x, node.Args[0].Shape)
	}
	l.err = fmt.Errorf("ggml has no kernel for %v", node)
	return array{}
}

// perFrame is each for a node [frames, patches, dim]. f can ask for the part of an operand [frames, dim] that goes with its tile.
func (l *lowering) perFrame(node *graph.Value, f func(x view, rows span, frames func(array) view) view, x array, others ...array) array {
	patches, dim := node.Shape[1], node.Shape[2]
	return l.each(tiling{dim, l.rowsOf(dim), patches}, func(x view, rows span) view {
		frames := span{rows.from / patches, max(rows.n/patches, 1)}
		return f(x.as(dim, rows.n/frames.n, frames.n), rows, func(a array) view { return l.floats(a, frames, dim).as(dim, 1, frames.n) })
	}, x, others...)
}

// elementwise applies a binary operator. y is repeated if it is the shorter.
func (l *lowering) elementwise(name string, x, y array, width int) array {
	t := l.byElements(width)
	if y.len() == x.len() {
		return l.each(t, func(x view, rows span) view { return l.binary(name, x, l.floats(y, rows, t.width)) }, x, y)
	}
	t.period = y.len() / t.width
	return l.each(t, func(x view, rows span) view {
		return l.binary(name, x, l.floats(y, span{rows.from % t.period, min(rows.n, t.period)}, t.width))
	}, x)
}

// narrowRow is the widest row whose norm is written out. On Vulkan, ggml's norms give each row 512 threads, which wait
// for each other ten times. Its sums take one subgroup.
const narrowRow = 64

func (l *lowering) layerNorm(x view, eps float32) view {
	if x.shape[0] > narrowRow {
		return l.withNumber("norm", x, eps)
	}
	return l.rmsNorm(l.binary("sub", x, l.withNumber("scale", l.sumRows(x), 1/float32(x.shape[0]))), eps)
}

func (l *lowering) rmsNorm(x view, eps float32) view {
	if x.shape[0] > narrowRow {
		return l.withNumber("rms_norm", x, eps)
	}
	return l.binary("div", x, l.root(l.sumRows(l.unary("sqr", x)), 1/float32(x.shape[0]), eps))
}

// activate keeps a NaN, which ggml's relu alone would turn into zero.
func (l *lowering) activate(f graph.Activation, x view) view {
	switch f {
	case graph.ReLU:
		return l.binary("mul", x, l.unary("step", x))
	case graph.ReLU2:
		return l.binary("mul", x, l.unary("relu", x))
	case graph.SiLU:
		return l.unary("silu", x)
	case graph.GELUTanh: // ggml's own goes through a table in fp16 on some backends
		z := l.binary("add", x, l.withNumber("scale", l.binary("mul", x, l.unary("sqr", x)), 0.044715))
		return l.binary("mul", x, l.unary("sigmoid", l.withNumber("scale", z, 1.59576912)))
	default:
		return l.unary("gelu_erf", x)
	}
}

// rope is written out, since ggml's own takes positions and not a table of angles.
func (l *lowering) rope(shape tensor.Shape, x, cos, sin array) array {
	heads, half := shape[1], shape[2]/2
	first, second := span{0, 1}, span{1, 1}
	return l.each(l.byRows(heads*2*half), func(x view, tokens span) view {
		times := func(table array) view {
			return l.binary("mul", x.as(half, 2, heads, tokens.n), l.floats(table, tokens, half).as(half, 1, 1, tokens.n))
		}
		c, s := times(cos), times(sin)
		halves := []view{l.binary("sub", c.part(1, first), s.part(1, second)), l.binary("add", c.part(1, second), s.part(1, first))}
		concat := func(c lib.Context, in []lib.Tensor) lib.Tensor { return c.Concat(in[0], in[1], 0) }
		return l.emit(&op{name: "concat", in: halves, out: l.alloc(f32, 2*half, 1, heads, tokens.n), apply: concat})
	}, x)
}
