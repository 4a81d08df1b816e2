package cpu

import (
	"context"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A piece is some of the tokens of a tile or a group, counted cell by cell through the frames.
type piece struct {
	span
	owner int // the index of the tile or the group
	cells []int
}

// A clip is the shape of the tokens.
type clip struct{ frames, cells int }

// cut appends the pieces of some cells. Each is a multiple of unit, and about limit at most.
func (c clip) cut(pieces []piece, owner int, cells []int, limit, unit int) []piece {
	parts := evenSplit(len(cells)*c.frames, limit, unit)
	for i := range parts.count() {
		pieces = append(pieces, piece{parts.piece(i), owner, cells})
	}
	return pieces
}

// each visits the rows of a piece in one head of x.
func (c clip) each(p piece, x tensor.Tensor, head int, visit func(i int, row []byte)) {
	tokens := headOf(x, head, span{0, x.Shape[0]})
	for i := p.from; i < p.to; i++ {
		visit(i-p.from, tokens.row(i%c.frames*c.cells+p.cells[i/c.frames]))
	}
}

// collect copies those rows to a store, where the kernels can pack them from.
func (c clip) collect(s *store, p piece, x tensor.Tensor, head int) matrix {
	m := dense(s.take(p.len()*x.Shape[2]*x.DType.Size()), x.DType, p.len(), x.Shape[2])
	c.each(p, x, head, func(i int, row []byte) { copy(m.row(i), row) })
	return m
}

// neighborhoodAttention packs each key once, with the others of its tile. A group's softmax then walks its window's tiles.
func (e engine) neighborhoodAttention(ctx context.Context, op graph.NeighborhoodAttention, out, q, k, v tensor.Tensor) error {
	tiling, c := op.Tiling(), clip{q.Shape[0] / op.Cells(), op.Cells()}
	var keys, queries []piece
	blocks, largest := make([]span, len(tiling.Tiles)), 0 // each tile's part of keys
	for i, cells := range tiling.Tiles {
		first := len(keys)
		keys = c.cut(keys, i, cells, e.tile().blockKeys(), e.tile().rows)
		blocks[i], largest = span{first, len(keys)}, max(largest, keys[first].len())
	}
	for i, group := range tiling.Groups {
		queries = c.cut(queries, i, group.Queries, attentionQueries, e.tile().cols)
	}

	packed := e.roomForKeys(k, len(keys), largest)
	block := func(head, i int) keyBlock { return packed.block(head, i, keys[i].len()) }
	for g := range packed.heads.count() {
		heads := packed.heads.piece(g)
		err := e.parallel(ctx, heads.len()*len(keys), func(wk *worker, task int) {
			head, i := heads.from+task/len(keys), task%len(keys)
			e.packBlock(block(head, i), c.collect(&wk.rows, keys[i], k, head), c.collect(&wk.factor, keys[i], v, head))
		})
		if err != nil {
			return err
		}

		err = e.parallel(ctx, heads.len()*len(queries), func(wk *worker, task int) {
			head, p := heads.from+task/len(queries), queries[task%len(queries)]
			rows := c.collect(&wk.rows, p, q, head)
			query, s := e.startSoftmax(wk, rows, largest)
			for _, tile := range tiling.Groups[p.owner].Tiles {
				for i := blocks[tile].from; i < blocks[tile].to && wk.mayGoOn(ctx); i++ {
					e.attend(s, query, block(head, i), matrix{}, op.Scale, largest)
				}
			}
			e.conclude(rows, s)
			c.each(p, out, head, func(i int, row []byte) { copy(row, rows.row(i)) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}
