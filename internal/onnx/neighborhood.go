package onnx

import (
	"cosmos/internal/graph"
	"cosmos/internal/tensor"
)

// neighborhoodAttention gathers the keys of each window, for a batch of windows at a time.
func (w *writer) neighborhoodAttention(op graph.NeighborhoodAttention, node *graph.Value) term {
	frames, heads, dim := node.Shape[0]/op.Cells(), node.Shape[1], node.Shape[2]
	keys, fused := frames*op.Rows.Size*op.Columns.Size, fusable(node)
	byCell := func(x term) term { return w.reshape(x, frames, op.Cells(), heads*dim) }
	q, k, v := w.value(node.Args[0]), w.value(node.Args[1]), w.value(node.Args[2])
	if fused {
		q = w.scaled(node.Args[0], op.Scale)
	}
	q, k, v = byCell(q), byCell(k), byCell(v)

	var results []term
	places, done := make([]int, op.Cells()), 0 // of the cells among the results
	for _, b := range op.Tiling().Batches(2 * w.Scores / (frames * heads * dim)) {
		// gather gives [groups, heads, tokens, dim].
		gather := func(x term, cells []int) term {
			each := len(cells) / b.Groups
			x = w.reshape(w.pickCells(x, cells), frames, b.Groups, each, heads, dim)
			return w.reshape(w.transpose(x, 1, 3, 0, 2, 4), b.Groups, heads, frames*each, dim)
		}
		each := len(b.Queries) / b.Groups
		y, windowK, windowV := gather(q, b.Queries), gather(k, b.Keys), gather(v, b.Keys)
		if fused {
			y = w.op("Attention", y, windowK, windowV, floatAttribute("scale", 1))
		} else { // the groups become more heads
			wide := func(x term) term { return w.reshape(w.cast(x, tensor.F32), b.Groups*heads, -1, dim) }
			rows := max(w.tileScores(node.Shape[0]*heads*keys)/(b.Groups*heads*keys), 1)
			y = w.inTiles(wide(y), w.transpose(wide(windowK), 0, 2, 1), w.reshape(windowV, -1, keys, dim), op.Scale, frames*each, rows, nil)
		}
		y = w.transpose(w.reshape(y, b.Groups, heads, frames, each, dim), 2, 0, 3, 1, 4)
		results = append(results, w.reshape(y, frames, len(b.Queries), heads*dim))
		for i, cell := range b.Queries {
			places[cell] = done + i
		}
		done += len(b.Queries)
	}
	return w.reshape(w.pickCells(w.concat(1, results...), places), node.Shape...)
}

// pickCells takes some of the second axis of x.
func (w *writer) pickCells(x term, cells []int) term {
	return w.op("Gather", x, w.ints(cells...), intAttribute("axis", 1))
}
