//go:build cuda

package cuda

import (
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// An attention is the operator's settings and operands. The last two of those may be absent.
type attention struct {
	nvidia.Attention
	causal       bool
	out, q, k, v view
	bias, count  *graph.Value
}

func newAttention(op graph.Attention, out *graph.Value) attention {
	q, k, v, last := out.Args[0], out.Args[1], out.Args[2], optional(out.Args, 3)
	a := attention{causal: op.Mask == graph.Causal, out: whole(out), q: whole(q), k: whole(k), v: whole(v)}
	a.Attention = nvidia.Attention{
		Batch: 1, Queries: q.Shape[0], Keys: k.Shape[0], Heads: q.Shape[1], Groups: k.Shape[1], Dim: q.Shape[2],
		Scale: op.Scale, Padded: op.Mask == graph.Padded,
	}
	if a.Padded {
		a.count = last
	} else {
		a.bias = last
	}
	return a
}

// fusable reports whether cuDNN has a kernel for it, as it has for the transformers in bf16. T5 has a bias, the VAE too
// wide a head, and float32 no such kernel. cuDNN 9.15 has no causal mask either, but the language models' texts are short.
func (a attention) fusable() bool {
	return a.fusableHeads() && a.bias == nil && !a.causal && min(a.Queries, a.Keys) > 1
}

func (a attention) fusableHeads() bool {
	return a.q.DType == tensor.BF16 && a.Dim%32 == 0 && a.Dim <= 128
}

func (c *compiler) attend(a attention) {
	if c.method.kernel != cuDNNAttention || !a.fusable() {
		c.tiledAttention(a)
		return
	}
	plan, err := c.dnn.Attention(a.Attention, c.method.engine)
	if c.fail(err) {
		return
	}
	tensors := []view{a.out, a.q, a.k, a.v}
	if a.Padded {
		lengths := temporary(tensor.F32, 8) // of int32, in truth
		c.overElements("lengths", 1, 1, lengths, a.count, a.Queries, a.Keys)
		tensors = append(tensors, whole(lengths), view{lengths, 4})
	}
	c.execute("cuDNN attention", plan, tensors...)
}

// tiledAttention is a product, a softmax and a product, for as many queries and heads at a
// time as keep their scores within a limit. A tile's heads are the same member of several groups.
func (c *compiler) tiledAttention(a attention) {
	stride := (a.Keys + wide - 1) / wide * wide // tensor cores want aligned rows
	tileQueries := min(max(c.mostScores/stride, 1), a.Queries)
	tileGroups := min(max(c.mostScores/stride/tileQueries, 1), a.Groups)
	scores, weights := temporary(tensor.F32, tileGroups, tileQueries, stride), temporary(a.q.DType, tileGroups, tileQueries, stride)

	var perHead, perQuery int // the bias's strides, which are 0 where it broadcasts
	if a.bias != nil && a.bias.Shape[0] > 1 {
		perHead = a.bias.Shape[1:].Len()
	}
	if a.bias != nil && a.bias.Shape[1] > 1 {
		perQuery = a.Keys
	}
	seen, members := a.Keys, a.Heads/a.Groups
	if a.causal {
		seen -= a.Queries - 1
	}
	keys := nvidia.Matrix{DType: a.k.DType, Rows: a.Keys, Columns: a.Dim, Stride: a.Groups * a.Dim, BatchStride: a.Dim}

	attend := func(item, member, group, query int) {
		groups, n, head := min(tileGroups, a.Groups-group), min(tileQueries, a.Queries-query), group*members+member
		queries := nvidia.Matrix{DType: a.q.DType, Rows: n, Columns: a.Dim, Stride: a.Heads * a.Dim, BatchStride: members * a.Dim, Step: a.Dim}
		tile := func(of *graph.Value) nvidia.Matrix {
			return nvidia.Matrix{DType: of.DType, Rows: n, Columns: a.Keys, Stride: stride, BatchStride: n * stride}
		}
		atQuery, atKey := ((item*a.Queries+query)*a.Heads+head)*a.Dim, (item*a.Keys*a.Groups+group)*a.Dim
		c.multiply(nvidia.Product{Out: tile(scores), A: queries, B: keys, Transposed: true, Batch: groups},
			whole(scores), a.q.after(atQuery), a.k.after(atKey))
		c.overRows("softmax", groups*n, a.Keys, weights, scores, n, a.Keys, stride,
			a.Scale, view{a.bias, head*perHead + query*perQuery}, members*perHead, perQuery, seen+query, a.count)
		c.multiply(nvidia.Product{Out: queries, A: tile(weights), B: keys, Batch: groups},
			a.out.after(atQuery), whole(weights), a.v.after(atKey))
	}
	for i := range a.Batch * members {
		for group := 0; group < a.Groups; group += tileGroups {
			for query := 0; query < a.Queries; query += tileQueries {
				attend(i/members, i%members, group, query)
			}
		}
	}
}
