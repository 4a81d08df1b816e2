//go:build cuda

package cuda

import (
	"fmt"

	"cosmos/internal/backend/cuda/nvidia"
	"cosmos/internal/graph"
	"cosmos/internal/tensor"
)

// attention uses cuDNN's fused kernel for the transformer in bf16. T5 has a bias, the VAE
// too wide a head, and float32 no such kernel, so those are tiled.
func (c *compiler) attention(scale float32, out, q, k, v, bias *graph.Value) {
	a := nvidia.Attention{Queries: q.Shape[0], Keys: k.Shape[0], Heads: q.Shape[1], Dim: q.Shape[2], Scale: scale}
	fusable := q.DType == tensor.BF16 && bias == nil && a.Dim%32 == 0 && a.Dim <= 128 && min(a.Queries, a.Keys) > 1
	if fusable && !c.unfused[a] {
		plan, err := c.dnn.Attention(a)
		if err == nil {
			c.execute("cuDNN attention", plan, out, q, k, v)
			return
		}
		if c.unfused[a] = true; c.options.Warn != nil {
			c.options.Warn(fmt.Sprintf("graph %s: %v runs unfused, and several times slower: %v", c.graph.Name, c.node, err))
		}
	}
	c.tiledAttention(a, out, q, k, v, bias)
}

// tiledAttention is a product, a softmax and a product, for as many
// queries and heads at a time as keep their scores within a limit.
func (c *compiler) tiledAttention(a nvidia.Attention, out, q, k, v, bias *graph.Value) {
	stride := (a.Keys + wide - 1) / wide * wide // tensor cores want aligned rows
	tileQueries := min(max(c.mostScores/stride, 1), a.Queries)
	tileHeads := min(max(c.mostScores/stride/tileQueries, 1), a.Heads)
	scores, weights := temporary(tensor.F32, tileHeads, tileQueries, stride), temporary(q.DType, tileHeads, tileQueries, stride)

	var perHead, perQuery int // the bias's strides, which are 0 where it broadcasts
	if bias != nil && bias.Shape[0] > 1 {
		perHead = bias.Shape[1:].Len()
	}
	if bias != nil && bias.Shape[1] > 1 {
		perQuery = a.Keys
	}
	tokens := func(n int) nvidia.Matrix {
		return nvidia.Matrix{DType: q.DType, Rows: n, Columns: a.Dim, Stride: a.Heads * a.Dim, BatchStride: a.Dim}
	}
	for head := 0; head < a.Heads; head += tileHeads {
		for query := 0; query < a.Queries; query += tileQueries {
			heads, queries := min(tileHeads, a.Heads-head), min(tileQueries, a.Queries-query)
			tile := func(of *graph.Value) nvidia.Matrix {
				return nvidia.Matrix{DType: of.DType, Rows: queries, Columns: a.Keys, Stride: stride, BatchStride: queries * stride}
			}
			atQuery, atKey := (query*a.Heads+head)*a.Dim, head*a.Dim
			c.multiply(nvidia.Product{Out: tile(scores), A: tokens(queries), B: tokens(a.Keys), Transposed: true, Batch: heads},
				whole(scores), view{q, atQuery}, view{k, atKey})
			c.overRows("softmax", heads*queries, a.Keys, weights, scores, queries, a.Keys, stride,
				a.Scale, view{bias, head*perHead + query*perQuery}, perHead, perQuery)
			c.multiply(nvidia.Product{Out: tokens(queries), A: tile(weights), B: tokens(a.Keys), Batch: heads},
				view{out, atQuery}, whole(weights), view{v, atKey})
		}
	}
}
