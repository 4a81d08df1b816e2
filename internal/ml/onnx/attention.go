package onnx

import (
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// fusable reports whether TensorRT has a kernel for heads like node's, since it fails the build elsewhere.
// That takes in the transformers' in bf16, but not the VAE's head of 384.
func fusable(node *graph.Value) bool {
	dim := node.Shape.Last()
	return node.DType == tensor.BF16 && 16 <= dim && dim <= 256 && dim%8 == 0
}

// attention leaves the text encoders' unfused. T5's has a bias, and ONNX's causal mask allows for no prefix among the keys.
func (w *writer) attention(op graph.Attention, node *graph.Value) term {
	if fusable(node) && (op.Mask == graph.Padded || op.Mask == graph.Unmasked && len(node.Args) == 3) {
		return w.fusedAttention(op, node)
	}
	return w.tiledAttention(op, node)
}

// TensorRT would apply the scale as a root rounded to bf16, to the queries and to the keys, which
// shrinks the scores by 0.3% for a head of 128. So the queries take it, before they are rounded.
func (w *writer) scaled(q *graph.Value, scale float32) term {
	return w.cast(w.op("Mul", w.unrounded(q), w.fill(scale)), q.DType)
}

func (w *writer) fusedAttention(op graph.Attention, node *graph.Value) term {
	q, k, v := node.Args[0], node.Args[1], node.Args[2]
	byHead := func(x term, s tensor.Shape) term { return w.transpose(w.reshape(x, 1, s[0], s[1], s[2]), 0, 2, 1, 3) }
	queries := byHead(w.scaled(q, op.Scale), q.Shape)
	rest := []operand{byHead(w.value(k), k.Shape), byHead(w.value(v), v.Shape), floatAttribute("scale", 1)}
	if op.Mask == graph.Padded {
		rest = append(rest, w.reshape(w.counted(node), 1, 1, 1, k.Shape[0]))
	}
	return w.reshape(w.transpose(w.op("Attention", queries, rest...), 0, 2, 1, 3), node.Shape...)
}

// counted returns whether each key of a padded attention counts.
func (w *writer) counted(node *graph.Value) term {
	return w.op("LessOrEqual", w.series(1, node.Args[1].Shape[0]+1), w.value(node.Args[3]))
}

// Tiles grow, up to sixteen times, rather than exceed this number: each one lengthens the build.
const usualTiles = 64

// tileScores returns how many of an operator's scores go in a tile.
func (l Limits) tileScores(total int) int { return min(max(total/usualTiles, l.Scores), 16*l.Scores) }

// tiledAttention takes a few queries at a time, and keeps their scores in float32.
func (w *writer) tiledAttention(op graph.Attention, node *graph.Value) term {
	queries, heads, keys := node.Shape[0], node.Shape[1], node.Args[1].Shape[0]
	q := w.transpose(w.f32(node.Args[0]), 1, 0, 2)
	k := w.transpose(w.ungroup(w.f32(node.Args[1]), node), 1, 2, 0)
	v := w.transpose(w.ungroup(w.value(node.Args[2]), node), 1, 0, 2)
	rows := max(w.tileScores(queries*heads*keys)/(heads*keys), 1)

	y := w.inTiles(q, k, v, op.Scale, queries, rows, func(scores term, from, to int) term {
		hide := func(seen term) term { return w.where(seen, scores, w.fill(-math.MaxFloat32)) }
		switch {
		case op.Mask == graph.Causal:
			own := w.reshape(w.series(keys-queries+from, keys-queries+to), to-from, 1)
			return hide(w.op("LessOrEqual", w.series(0, keys), own))
		case op.Mask == graph.Padded:
			return hide(w.counted(node))
		case len(node.Args) == 3:
			return scores
		}
		bias := w.value(node.Args[3])
		if node.Args[3].Shape[1] > rows {
			bias = w.slice(bias, 1, from, to)
		}
		return w.op("Add", scores, bias)
	})
	return w.transpose(y, 1, 0, 2)
}

// inTiles attends with so many rows of q [heads, queries, dim] at a time, to k [heads, dim, keys] and v [heads, keys, dim].
// adjust, unless nil, is given the scores of each tile's queries.
func (w *writer) inTiles(q, k, v term, scale float32, queries, rows int, adjust func(scores term, from, to int) term) term {
	var tiles []term
	for from := 0; from < queries; from += rows {
		tile, to := q, min(from+rows, queries)
		if queries > rows {
			tile = w.slice(q, 1, from, to)
		}
		scores := w.op("Mul", w.op("MatMul", tile, k), w.fill(scale))
		if adjust != nil {
			scores = adjust(scores, from, to)
		}
		tiles = append(tiles, w.op("MatMul", w.cast(w.op("Softmax", scores), v.dtype), v))
	}
	return w.concat(1, tiles...)
}

// ungroup gives each head of an attention its own copy of the keys or the values.
func (w *writer) ungroup(x term, node *graph.Value) term {
	keys, groups, heads, dim := node.Args[1].Shape[0], node.Args[1].Shape[1], node.Shape[1], node.Shape[2]
	if groups == heads {
		return x
	}
	copies := w.op("Expand", w.reshape(x, keys, groups, 1, dim), w.ints(keys, groups, heads/groups, dim))
	return w.reshape(copies, keys, heads, dim)
}
