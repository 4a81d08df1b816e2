package cpu

import (
	"context"

	"cosmos/internal/ml/tensor"
)

// A language model writes a token at a time, so each weight, key and value is used once, and the memory sets the pace.
// The kernels for that pack nothing. Each reads several distant parts of its task in turn, since one core fetches
// several streams faster than one. Their float32 sums have an order of their own, so a graph must ask for them.
const (
	thinRows  = 4         // the most in a thin product
	thinBytes = 128 << 10 // of weights in a task, at the least
	thinKeys  = 64        // in a task, at the least
	thinParts = 32        // of the keys, at the most
	streams   = 8         // the most that a kernel reads
)

// thinColumns shares out the rows of some weights.
func (t *team) thinColumns(cols, rowBytes int) []span {
	least := ceilDiv(thinBytes, rowBytes)
	return t.taper(cols, 1, 32*least, least, streams)
}

// thinSums returns a float32 matrix in s, with rows of whole vectors of any kind.
func thinSums(s *store, rows, cols int) matrix { return tile{rows: 1, cols: 16}.sums(s, rows, cols) }

// thinLinear is linear for a few rows, and for w in any format.
func (e engine) thinLinear(ctx context.Context, out, x matrix, w, bias tensor.Tensor) error {
	// The rotation is its own transpose, so turning x serves for turning every row of w back.
	factor := tile{rows: thinRows, cols: 64}.sums(&e.shared, x.rows, x.cols)
	clear(factor.data)
	e.int8.rotate(factor, x, w.Group)
	cols := e.thinColumns(out.cols, w.DType.Bytes(x.cols))
	return e.parallel(ctx, len(cols), func(wk *worker, task int) {
		c := cols[task]
		sums := thinSums(&wk.sums, out.rows, c.len())
		e.int8.dot(sums, factor, w.Slice(c.from, c.to))
		e.finish(out.block(span{0, out.rows}, c), sums, bias, c)
	})
}

// thinLinearInt8 is linearInt8 for a few rows, with the same bits.
func (e engine) thinLinearInt8(ctx context.Context, group int, out, x, w, scales matrix, bias tensor.Tensor) error {
	levels := e.int8.tile().tokens(&e.shared, x.rows, x.cols)
	e.int8.quantize(levels, x, group, e.workers[0].buffer(x.cols))
	cols := e.thinColumns(out.cols, x.cols)
	return e.parallel(ctx, len(cols), func(wk *worker, task int) {
		c := cols[task]
		sums := thinSums(&wk.sums, out.rows, c.len())
		e.int8.dotLevels(sums, levels.words, w.rowSpan(c))
		e.restore(out.block(span{0, out.rows}, c), sums, levels, scales, bias, c)
	})
}

// thinAttention is attention for one query. Each task takes some keys for all the heads, and the parts are then
// joined (Dao et al. 2023, "Flash-Decoding").
func (e engine) thinAttention(ctx context.Context, scale float32, out, q, k, v tensor.Tensor) error {
	const lanes = 16 // of the widest kind
	heads, dim := q.Shape[1], q.Shape[2]
	keys := evenSplit(k.Shape[0], max(thinKeys, ceilDiv(k.Shape[0], thinParts)), lanes)
	all := thinSums(&e.shared, keys.count()*heads, dim)
	state := tensor.Floats(e.derived.take(4 * 2 * all.rows))
	tops, totals := state[:all.rows], state[all.rows:]
	err := e.parallel(ctx, keys.count(), func(wk *worker, i int) {
		own := span{i * heads, (i + 1) * heads}
		s := softmax{tops[own.from:own.to], totals[own.from:own.to], all.rowSpan(own), wk.scores.take(4 * heads * keys.size)}
		e.attendOne(s, rowsOf(q), tokensOf(k).rowSpan(keys.piece(i)), tokensOf(v).rowSpan(keys.piece(i)), scale)
	})
	if err != nil {
		return err
	}
	return e.parallel(ctx, heads, func(wk *worker, head int) {
		top, total, sum := tops[head], float32(0), wk.buffer(dim)[:dim]
		for i := head; i < all.rows; i += heads {
			top = max(top, tops[i])
		}
		clear(sum)
		for i := head; i < all.rows; i += heads {
			fade := exp(tops[i] - top)
			total += fade * totals[i]
			for j, x := range tensor.Floats(all.row(i))[:len(sum)] {
				sum[j] += fade * x
			}
		}
		for j := range sum {
			sum[j] /= total
		}
		out.DType.Encode(rowsOf(out).row(head), sum)
	})
}
