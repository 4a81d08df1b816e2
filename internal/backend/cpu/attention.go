package cpu

import (
	"context"
	"math"

	"cosmos/internal/tensor"
)

// Attention holds the scores of one block of queries and one block of keys at a time
// (Dao et al. 2022), sized so that they stay in the L2 cache with those keys and values.
const (
	attentionQueries = 192
	attentionKeys    = 256
	attentionBytes   = 16 << 20 // of packed keys and values, unless one head needs more
)

func (e engine) attention(ctx context.Context, scale float32, out, q, k, v, bias tensor.Tensor) error {
	t, dim := e.tile(), q.Shape[2]
	keys := evenSplit(k.Shape[0], attentionKeys, t.cols)
	keyBytes := t.panelBytes(dim, keys.size)
	blockBytes := keyBytes + t.panelBytes(keys.size, dim)
	groups := evenSplit(q.Shape[1], attentionBytes/(keys.count()*blockBytes), 1)
	queries := evenSplit(q.Shape[0], min(attentionQueries, max(e.share(q.Shape[0], groups.size), 4*t.rows)), t.rows)

	packed := e.shared.take(groups.size * keys.count() * blockBytes)
	block := func(head, i int) (kT, v panels) {
		data, n := packed[(head%groups.size*keys.count()+i)*blockBytes:], keys.piece(i).len()
		return t.panels(data, 0, dim, n), t.panels(data[keyBytes:], 0, n, dim)
	}

	for g := range groups.count() {
		heads := groups.piece(g)
		err := e.parallel(ctx, heads.len()*keys.count(), func(_ *worker, task int) {
			head, i := heads.from+task/keys.count(), task%keys.count()
			packedK, packedV := block(head, i)
			e.packTransposed(packedK, headOf(k, head, keys.piece(i)))
			e.pack(packedV, headOf(v, head, keys.piece(i)))
		})
		if err != nil {
			return err
		}

		err = e.parallel(ctx, heads.len()*queries.count(), func(wk *worker, task int) {
			head, rows := heads.from+task/queries.count(), queries.piece(task%queries.count())
			sums := t.sums(&wk.sums, rows.len(), dim)
			top, total := startSoftmax(&wk.state, sums)
			// A head's rows lie a whole token apart, in few cache sets: bring them together.
			query := dense(wk.factor.take(rows.len()*dim*q.DType.Size()), q.DType, rows.len(), dim)
			e.convert(query, headOf(q, head, rows))

			for i := 0; i < keys.count() && ctx.Err() == nil; i++ {
				packedK, packedV := block(head, i)
				scores := t.sums(&wk.scores, rows.len(), packedK.cols)
				e.multiply(scores, query, packedK, false)
				e.softmax(scores, biasOf(bias, head).block(rows, keys.piece(i)), scale, top, total, sums)
				e.multiply(sums, scores, packedV, true)
			}
			divideRows(sums, total)
			e.convert(headOf(out, head, rows), sums)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// headOf views some tokens of one head of x [tokens, heads, dim].
func headOf(x tensor.Tensor, head int, tokens span) matrix {
	dim := x.Shape[2]
	return dense(x.Data, x.DType, x.Shape[0], x.Shape[1]*dim).block(tokens, span{head * dim, (head + 1) * dim})
}

// biasOf views one head's [queries, keys] of a bias that may broadcast, or be absent.
func biasOf(bias tensor.Tensor, head int) matrix {
	if bias.Data == nil {
		return matrix{}
	}
	head %= bias.Shape[0]
	m := rowsOf(bias.Slice(head, head+1))
	if m.rows == 1 {
		return m.repeat(0)
	}
	return m
}

// startSoftmax clears sums, and returns each row's maximum and total before any key.
func startSoftmax(s *store, sums matrix) (top, total []float32) {
	clear(sums.data)
	state := tensor.Floats(s.take(2 * 4 * sums.rows))
	top, total = state[:sums.rows], state[sums.rows:]
	for i := range top {
		top[i], total[i] = -math.MaxFloat32, 0
	}
	return top, total
}

func divideRows(m matrix, by []float32) {
	for i, divisor := range by {
		row, factor := tensor.Floats(m.row(i)), 1/divisor
		for j := range row {
			row[j] *= factor
		}
	}
}
