package onnx

import (
	"cosmos/internal/graph"
	"cosmos/internal/tensor"
)

// attention is fused where TensorRT has a kernel for it, since it fails the build elsewhere.
// That takes in the transformer's in bf16, but not T5's, which has a bias, nor the VAE's head of 384.
func (w *writer) attention(op graph.Attention, node *graph.Value) term {
	dim := node.Shape.Last()
	if node.DType == tensor.BF16 && len(node.Args) == 3 && 16 <= dim && dim <= 256 && dim%8 == 0 {
		return w.fusedAttention(op, node)
	}
	return w.tiledAttention(op, node)
}

// TensorRT would apply the scale as a root rounded to bf16, to the queries and to the keys, which
// shrinks the scores by 0.3% for a head of 128. So the queries take it, before they are rounded.
func (w *writer) fusedAttention(op graph.Attention, node *graph.Value) term {
	q, k, v := node.Args[0], node.Args[1], node.Args[2]
	byHead := func(x term, s tensor.Shape) term { return w.transpose(w.reshape(x, 1, s[0], s[1], s[2]), 0, 2, 1, 3) }
	scaled := w.cast(w.op("Mul", w.unrounded(q), w.fill(op.Scale)), q.DType)
	y := w.op("Attention", byHead(scaled, q.Shape), byHead(w.value(k), k.Shape), byHead(w.value(v), v.Shape), floatAttribute("scale", 1))
	return w.reshape(w.transpose(y, 0, 2, 1, 3), node.Shape...)
}

// Tiles grow, up to sixteen times, rather than exceed this number: each one lengthens the build.
const usualTiles = 64

// tiledAttention takes a few queries at a time, and keeps their scores in float32.
func (w *writer) tiledAttention(op graph.Attention, node *graph.Value) term {
	queries, perQuery := node.Shape[0], node.Shape[1]*node.Args[1].Shape[0]
	rows := max(min(max(queries*perQuery/usualTiles, w.Scores), 16*w.Scores)/perQuery, 1)

	q := w.transpose(w.f32(node.Args[0]), 1, 0, 2)
	k := w.transpose(w.f32(node.Args[1]), 1, 2, 0)
	v := w.transpose(w.value(node.Args[2]), 1, 0, 2)
	var tiles []term
	for from := 0; from < queries; from += rows {
		tile := func(x term, extent int) term {
			if extent <= rows {
				return x
			}
			return w.slice(x, 1, from, min(from+rows, queries))
		}
		scores := w.op("Mul", w.op("MatMul", tile(q, queries), k), w.fill(op.Scale))
		if len(node.Args) > 3 {
			bias := node.Args[3]
			scores = w.op("Add", scores, tile(w.value(bias), bias.Shape[1]))
		}
		tiles = append(tiles, w.op("MatMul", w.cast(w.op("Softmax", scores), v.dtype), v))
	}
	return w.transpose(w.concat(1, tiles...), 1, 0, 2)
}
