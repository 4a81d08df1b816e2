package cpu

import (
	"context"

	"cosmos/internal/ml/tensor"
)

// int8Kernels multiplies the words of quantised matrices, and its sums are integers.
type int8Kernels interface {
	kernels
	levelsPerWord() int
	// quantize fills dst from src. Without totals, its levels are lifted by 128 if the
	// instruction wants one factor unsigned.
	quantize(dst quantized, src matrix)
	// restore sets dst to x·wᵀ, given the sums of their levels.
	restore(dst, sums matrix, x, w quantized)
}

// A quantized matrix has levels from -127 to 127, a few to a word, and a scale for each row.
type quantized struct {
	words  matrix
	scales []float32
	totals []float32 // each row's sum of levels, as the bits of an int32: it undoes the other factor's lift
}

func newQuantized(s *store, rows, words int, signed bool) quantized {
	stride := roundUp(words, 16) + 16 // an odd cache line, as in [tile.sums]
	data := s.take(4 * rows * (stride + 2))
	rest := tensor.Floats(data[4*rows*stride:])
	q := quantized{words: matrix{data, tensor.F32, rows, words, stride}, scales: rest[:rows]}
	if signed {
		q.totals = rest[rows:]
	}
	return q
}

// linearInt8 quantises the weights as it packs them. That costs a few per cent, and no memory.
func (e engine) linearInt8(ctx context.Context, out, x, w matrix) error {
	k, t := e.int8, e.int8.tile()
	words := ceilDiv(x.cols, k.levelsPerWord())
	rows, depths := evenSplit(out.rows, blockRows, t.rows), split{words, blockSteps}
	cols := evenSplit(out.cols, min(blockVectors*t.lanes, max(e.share(out.cols, 1), t.cols)), t.cols)

	for i := range rows.count() {
		r := rows.piece(i)
		tokens, src := newQuantized(&e.shared, r.len(), words, true), x.rowSpan(r)
		_ = e.rows(ctx, r.len(), x.cols, func(s span) { // the next call reports that ctx has ended
			k.quantize(quantized{tokens.words.rowSpan(s), tokens.scales[s.from:], tokens.totals[s.from:]}, src.rowSpan(s))
		})
		err := e.parallel(ctx, cols.count(), func(wk *worker, task int) {
			c := cols.piece(task)
			channels, sums := newQuantized(&wk.scores, c.len(), words, false), t.sums(&wk.sums, r.len(), c.len())
			k.quantize(channels, w.rowSpan(c))
			for j := 0; j < depths.count() && wk.mayGoOn(ctx); j++ {
				d := depths.piece(j)
				b := panels{wk.factor.take(t.panelBytes(d.len(), c.len())), d.len(), c.len()}
				k.packTransposed(b, channels.words.block(span{0, c.len()}, d))
				k.multiply(sums, tokens.words.block(span{0, r.len()}, d), b, j > 0)
			}
			k.restore(out.block(r, c), sums, tokens, channels)
			e.applyEpilogue(out.block(r, c))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
