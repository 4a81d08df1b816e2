//go:build cgo

package ggml

import "cosmos/internal/ml/graph"

// neighborhoodAttention gathers the queries and the keys of each window, a few heads at a time.
// The results come in the order of the windows, and one more gather puts them in the tokens'.
func (l *lowering) neighborhoodAttention(a attention) (out array) {
	op := l.node.Op.(graph.NeighborhoodAttention)
	frames := a.queries / op.Cells()
	window := frames * op.Rows.Size * op.Columns.Size
	heads := min(fit(f32.elements(l.largest), a.queries*a.dim), fit(l.tile, window*a.dim), a.heads)
	tokensOf := func(cells []int) (tokens []int) {
		for _, cell := range cells {
			for frame := range frames {
				tokens = append(tokens, frame*op.Cells()+cell)
			}
		}
		return tokens
	}

	type batch struct {
		windows       int
		queries, keys view
	}
	var batches []batch
	places, done := make([]int, a.queries), 0
	for _, b := range op.Tiling().Batches(min(l.tile/(heads*a.dim), mostRows/heads*window) / frames) {
		queries := tokensOf(b.Queries)
		for i, token := range queries {
			places[token] = done + i
		}
		batches, done = append(batches, batch{b.Groups, l.indices(queries), l.indices(tokensOf(b.Keys))}), done+len(queries)
	}

	var results []view
	for _, part := range spans(a.heads, heads) {
		width := part.n * a.dim
		matrix := func(x array, f format) view {
			m := l.alloc(f, a.dim, part.n, a.queries)
			a.collect(m, x, part)
			return m.as(width, a.queries)
		}
		allQ, allK, allV := matrix(a.q, f32), matrix(a.k, a.keyFormat()), matrix(a.v, a.keyFormat())
		result, done := l.alloc(f32, width, a.queries), 0
		for _, b := range batches {
			k, v := a.allocKeys(part.n, window, b.windows)
			l.copy(k, l.gather(allK, b.keys).as(k.shape[:]...))
			l.copy(v, l.gather(allV, b.keys).as(v.shape[:]...))
			each := b.queries.len() / b.windows
			q := l.gather(allQ, b.queries).as(a.dim, part.n, each, b.windows)
			dst := result.part(1, span{done, b.queries.len()}).as(q.shape[:]...)
			for _, queries := range spans(each, a.mostQueries(window, part.n*b.windows)) {
				l.copy(dst.part(2, queries), a.attend(q.part(2, queries), k, v, view{}))
			}
			done += b.queries.len()
		}
		results = append(results, result)
	}

	for _, tokens := range l.byRows(a.heads * a.dim).cut(a.q) {
		indices, parts := l.indices(places[tokens.from:tokens.end()]), make([]view, len(results))
		for i, result := range results {
			parts[i] = l.gather(result, indices)
		}
		out.add(l.join(0, parts))
	}
	return out
}
