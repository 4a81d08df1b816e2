package cpu

import (
	"math"
	"slices"

	"cosmos/internal/ml/tensor"
)

// packBlock leaves plain rows of float32.
func (p portable) packBlock(b keyBlock, keys, values matrix) {
	clear(b.keys)
	clear(b.values)
	p.convert(dense(b.keys, tensor.F32, keys.rows, keys.cols), keys)
	dense(b.values, tensor.F32, values.cols, values.rows).fill(func(row, col int) float32 { return values.at(col, row) })
}

func (portable) attend(s softmax, queries panels, b keyBlock, bias matrix, scale float32, seen int) {
	dim, scores, sums := queries.depth, tensor.Floats(s.scores), tensor.Floats(s.sums.data)
	for first := 0; first < queries.cols; first += portableCols {
		clear(scores)
		addProduct(scores, portableCols, tensor.Floats(b.keys), b.count, tensor.Floats(queries.data)[first*dim:][:dim*portableCols])
		for query := first; query < min(first+portableCols, queries.cols); query++ {
			s.weigh(query, scores[query-first:b.count*portableCols], bias, scale, seen+query)
		}
		addProduct(sums[first:], s.sums.stride, tensor.Floats(b.values), dim, scores[:b.count*portableCols])
	}
}

// addProduct adds to c the product of so many rows of a and one panel.
func addProduct(c []float32, stride int, a []float32, rows int, panel []float32) {
	depth := len(panel) / portableCols
	for row := 0; row < rows; row += portableRows {
		for i, x := range multiplyTile(a[row*depth:], a[(row+1)*depth:], panel) {
			c[(row+i/portableCols)*stride+i%portableCols] += x
		}
	}
}

// weigh turns one query's scores, which lie a panel's width apart, into weights, and rescales its state to match.
func (s softmax) weigh(query int, scores []float32, bias matrix, scale float32, seen int) {
	top := s.top[query]
	for i := 0; i < len(scores); i += portableCols {
		scores[i] *= scale
		if key := i / portableCols; key >= seen {
			scores[i] = float32(math.Inf(-1))
		} else if !bias.absent() {
			scores[i] += bias.at(query, key)
		}
		top = max(top, scores[i])
	}
	var added float32
	for i := 0; i < len(scores); i += portableCols {
		scores[i] = exp(scores[i] - top)
		added += scores[i]
	}
	fade, sums := exp(s.top[query]-top), tensor.Floats(s.sums.data)
	for row := range s.sums.rows {
		sums[row*s.sums.stride+query] *= fade
	}
	s.top[query], s.total[query] = top, s.total[query]*fade+added
}

func (portable) conclude(dst matrix, s softmax) {
	dst.fill(func(query, i int) float32 { return s.sums.at(i, query) / s.total[query] })
}

func (portable) attendOne(s softmax, query, keys, values matrix, scale float32) {
	dim, scores := query.cols, tensor.Floats(s.scores)[:keys.rows]
	q, piece := make([]float32, dim), make([]float32, dim)
	for head := range query.rows {
		from := head / (query.rows * dim / keys.cols) * dim * keys.dtype.Size()
		query.dtype.Decode(q, query.row(head))
		for i := range scores {
			keys.dtype.Decode(piece, keys.row(i)[from:])
			scores[i] = dotFloats(q, piece) * scale
		}
		sums := tensor.Floats(s.sums.row(head))
		clear(sums)
		s.top[head], s.total[head] = slices.Max(scores), 0
		for i, score := range scores {
			weight := exp(score - s.top[head])
			s.total[head] += weight
			values.dtype.Decode(piece, values.row(i)[from:])
			for j, x := range piece {
				sums[j] += weight * x
			}
		}
	}
}
