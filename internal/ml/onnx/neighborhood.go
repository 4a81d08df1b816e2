package onnx

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// neighborhoodAttention gathers the keys of each window, for a batch of windows at a time. The tokens are first turned
// to [heads, cells, frames, dim], so that what is gathered needs no more turning: the heads are Attention's batch, and the windows its heads.
func (w *writer) neighborhoodAttention(op graph.NeighborhoodAttention, node *graph.Value) term {
	frames, heads, dim := node.Shape[0]/op.Cells(), node.Shape[1], node.Shape[2]
	keys, fused := frames*op.Rows.Size*op.Columns.Size, fusable(node)
	turn := func(x term) term { return w.transpose(x, 2, 1, 0, 3) } // is its own inverse
	byCell := func(x term) term { return turn(w.reshape(x, frames, op.Cells(), heads, dim)) }
	var q term
	if fused {
		q = byCell(w.scaled(node.Args[0], op.Scale))
	} else {
		q = byCell(w.f32(node.Args[0]))
	}
	k, v := byCell(w.value(node.Args[1])), byCell(w.value(node.Args[2]))

	var results []term
	places, done := make([]int, op.Cells()), 0 // of the cells among the results
	for _, b := range op.Tiling().Batches(2 * w.Scores / (frames * heads * dim)) {
		var y term
		if fused {
			gather := func(x term, cells []int) term { return w.reshape(w.pickCells(x, cells), heads, b.Groups, -1, dim) }
			y = w.op("Attention", gather(q, b.Queries), gather(k, b.Keys), gather(v, b.Keys), floatAttribute("scale", 1))
		} else {
			gather := func(x term, cells []int) term { return w.reshape(w.pickCells(x, cells), heads*b.Groups, -1, dim) }
			queries, rows := frames*len(b.Queries)/b.Groups, max(w.tileScores(node.Shape[0]*heads*keys)/(heads*b.Groups*keys), 1)
			y = w.inTiles(gather(q, b.Queries), w.transpose(w.cast(gather(k, b.Keys), tensor.F32), 0, 2, 1), gather(v, b.Keys), op.Scale, queries, rows, nil)
		}
		results = append(results, w.reshape(y, heads, len(b.Queries), frames, dim))
		for i, cell := range b.Queries {
			places[cell] = done + i
		}
		done += len(b.Queries)
	}
	return w.reshape(turn(w.pickCells(w.concat(1, results...), places)), node.Shape...)
}

// pickCells takes some of the second axis of x.
func (w *writer) pickCells(x term, cells []int) term {
	return w.op("Gather", x, w.ints(cells...), intAttribute("axis", 1))
}
