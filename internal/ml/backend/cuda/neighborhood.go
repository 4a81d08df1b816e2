//go:build cuda

package cuda

import (
	"slices"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
)

// cuDNN wants pages whose size is a power of two. A tile of the released grid has 32 tokens a frame.
const smallestPage, largestPage = 32, 256

// A neighborhood is the operator's settings and operands.
type neighborhood struct {
	graph.Tiling
	nvidia.Attention // of one window, but for Batch and Queries
	frames, cells    int
	out, q, k, v     *graph.Value
}

func newNeighborhood(op graph.NeighborhoodAttention, node *graph.Value) neighborhood {
	frames, heads := node.Shape[0]/op.Cells(), node.Shape[1]
	return neighborhood{
		Tiling:    op.Tiling(),
		Attention: nvidia.Attention{Keys: frames * op.Rows.Size * op.Columns.Size, Heads: heads, Groups: heads, Dim: node.Shape[2], Scale: op.Scale},
		frames:    frames, cells: op.Cells(), out: node, q: node.Args[0], k: node.Args[1], v: node.Args[2],
	}
}

// neighborhoodAttention sorts the keys into pages, or gathers each window's.
func (c *compiler) neighborhoodAttention(n neighborhood) {
	if !c.method.paged {
		c.gatheredAttention(n)
		return
	}
	paged, _ := n.inPages()
	if plan, err := c.dnn.Attention(paged, c.method.engine); !c.fail(err) {
		c.pagedAttention(n, paged, plan)
	}
}

// inPages returns the one batch that does it all, if the tiles and the groups have large enough common divisors.
func (n neighborhood) inPages() (a nvidia.Attention, ok bool) {
	a, tokens := n.Attention, n.frames*n.cells
	a.Page, a.Padded = largestPage, true
	for _, tile := range n.Tiles {
		a.Page = gcd(a.Page, len(tile)*n.frames)
	}
	for _, group := range n.Tiling.Groups {
		a.Queries = gcd(a.Queries, len(group.Queries)*n.frames)
	}
	a.Batch, a.Pages = tokens/a.Queries, tokens/a.Page
	return a, min(a.Page, a.Queries) >= smallestPage
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// pagedAttention copies each key once. A table gives every item of the batch the pages of its group's window.
func (c *compiler) pagedAttention(n neighborhood, a nvidia.Attention, plan *nvidia.Plan) {
	pagesOf, next := make([][]int, len(n.Tiles)), 0
	for i, tile := range n.Tiles {
		for range len(tile) * n.frames / a.Page {
			pagesOf[i] = append(pagesOf[i], next)
			next++
		}
	}
	var queries, table []int
	for _, group := range n.Tiling.Groups {
		queries = append(queries, group.Queries...)
		for range len(group.Queries) * n.frames / a.Queries {
			for _, tile := range group.Tiles {
				table = append(table, pagesOf[tile]...)
			}
		}
	}
	lists := c.integers(queries, slices.Concat(n.Tiles...), slices.Repeat([]int{a.Queries}, a.Batch), slices.Repeat([]int{a.Keys}, a.Batch), table)
	byGroup, byTile, queryCounts, keyCounts, pages := lists[0], lists[1], lists[2], lists[3], lists[4]

	q, k, v := c.gather(n, n.q, byGroup, n.cells), c.gather(n, n.k, byTile, n.cells), c.gather(n, n.v, byTile, n.cells)
	out := whole(temporary(q.DType, q.Shape...))
	c.execute("cuDNN paged attention", plan, out, q, k, v, queryCounts, keyCounts, pages, pages)
	c.scatter(n, out, byGroup)
}

// gatheredAttention takes as many groups at a time as keep their keys within a limit.
func (c *compiler) gatheredAttention(n neighborhood) {
	batches := n.Batches(4 * c.mostScores / (n.frames * n.Heads * n.Dim))
	var lists [][]int
	for _, b := range batches {
		lists = append(lists, b.Queries, b.Keys)
	}
	cells := c.integers(lists...)
	for i, b := range batches {
		a, queries, keys := attention{Attention: n.Attention}, cells[2*i], cells[2*i+1]
		a.Batch, a.Queries = b.Groups, len(b.Queries)/b.Groups*n.frames
		a.q, a.k, a.v = c.gather(n, n.q, queries, len(b.Queries)), c.gather(n, n.k, keys, len(b.Keys)), c.gather(n, n.v, keys, len(b.Keys))
		a.out = whole(temporary(a.q.DType, a.q.Shape...))
		c.attend(a)
		c.scatter(n, a.out, queries)
	}
}

// gather returns x's tokens in so many listed cells, as [cells, frames, heads·dim].
func (c *compiler) gather(n neighborhood, x *graph.Value, cells view, count int) view {
	width := n.Heads * n.Dim
	list := temporary(x.DType, count, n.frames, width)
	c.overElements("gather", list.Shape.Len(), width, list, x, cells, n.frames, n.cells, width, 0)
	return whole(list)
}

// scatter puts such a list in its places in the result.
func (c *compiler) scatter(n neighborhood, list, cells view) {
	width := n.Heads * n.Dim
	c.overElements("gather", list.Shape.Len(), width, n.out, list, cells, n.frames, n.cells, width, 1)
}
