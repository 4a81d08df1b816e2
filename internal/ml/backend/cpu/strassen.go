package cpu

import (
	"context"

	"cosmos/internal/ml/tensor"
)

// A large float32 linear layer takes seven products of quarters in place of eight (Strassen 1969), at twice
// the rounding error. As in Huang et al. 2016, quarters are summed as they are packed, and each tile of a
// product goes from the registers to all the quarters of the result that want it.
const (
	strassenDepth = 1024      // of x that is packed at once
	strassenBytes = 256 << 10 // of the panels that stay in the L2 cache
	twoVectors    = 32        // of the widest kind
)

// A term is a block of a matrix, with a sign. Its place counts halves in [sevenProducts], and elements in a [blockSum].
type term struct {
	row, col int
	sign     float32
}

// Each product is sum(x)·sum(w)ᵀ, and is added to each term of out.
var sevenProducts = [...]struct{ x, w, out []term }{
	{[]term{{0, 0, 1}, {1, 1, 1}}, []term{{0, 0, 1}, {1, 1, 1}}, []term{{0, 0, 1}, {1, 1, 1}}},
	{[]term{{1, 0, 1}, {1, 1, 1}}, []term{{0, 0, 1}}, []term{{1, 0, 1}, {1, 1, -1}}},
	{[]term{{0, 0, 1}}, []term{{1, 0, 1}, {1, 1, -1}}, []term{{0, 1, 1}, {1, 1, 1}}},
	{[]term{{1, 1, 1}}, []term{{0, 1, 1}, {0, 0, -1}}, []term{{0, 0, 1}, {1, 0, 1}}},
	{[]term{{0, 0, 1}, {0, 1, 1}}, []term{{1, 1, 1}}, []term{{0, 0, -1}, {0, 1, 1}}},
	{[]term{{1, 0, 1}, {0, 0, -1}}, []term{{0, 0, 1}, {1, 0, 1}}, []term{{1, 1, 1}}},
	{[]term{{0, 1, 1}, {1, 1, -1}}, []term{{0, 1, 1}, {1, 1, 1}}, []term{{0, 0, 1}}},
}

// A blockSum is a sum of blocks [rows, cols] of a matrix. They may reach below its last row, where it holds zeros.
type blockSum struct {
	of         matrix
	rows, cols int
	count      int
	terms      [2]term
}

// sumOf returns the sum of the same part of some quarters of m.
func sumOf(m matrix, quarters []term, rows, cols span) blockSum {
	s := blockSum{of: m, rows: rows.len(), cols: cols.len(), count: len(quarters)}
	for i, q := range quarters {
		s.terms[i] = term{q.row*ceilDiv(m.rows, 2) + rows.from, q.col*m.cols/2 + cols.from, q.sign}
	}
	return s
}

// suitsStrassen reports whether a product is large enough to repay the sums, and its quarters are whole vectors wide.
// AVX-512 is left out because it has not been measured, and multiplies twice as fast from the same memory.
func (t tile) suitsStrassen(out, x matrix) bool {
	return t.operand == tensor.F32 && out.dtype == tensor.F32 && t.lanes <= 8 &&
		out.rows >= 256 && min(x.cols, out.cols) >= 1024 && x.cols%twoVectors == 0 && out.cols%twoVectors == 0
}

func (e engine) strassen(ctx context.Context, out, x, w matrix, bias tensor.Tensor) error {
	rows, depths := evenSplit(out.rows, blockRows, 2*e.tile().rows), evenSplit(x.cols, strassenDepth, twoVectors)
	for i := range rows.count() {
		for j := range depths.count() {
			r, d := rows.piece(i), depths.piece(j)
			first, finishes := j == 0, j == depths.count()-1 && (bias.Data != nil || e.epilogue != nil)
			if err := e.addProducts(ctx, out.rowSpan(r), x.block(r, d), w.block(span{0, w.rows}, d), bias, first, finishes); err != nil {
				return err
			}
		}
	}
	return nil
}

// addProducts adds x·wᵀ to out, which it may clear first and finish afterwards.
// The threads share the sums of x, and each task has some columns to itself.
func (e engine) addProducts(ctx context.Context, out, x, w matrix, bias tensor.Tensor, first, finishes bool) error {
	t := e.tile()
	rows, width, depth := span{0, ceilDiv(out.rows, 2)}, out.cols/2, span{0, x.cols / 2}
	size, bands := t.stripBytes(rows.len(), depth.len()), split{rows.len(), 4 * t.rows}
	strips := e.shared.take(len(sevenProducts) * size)
	err := e.parallel(ctx, bands.count(), func(_ *worker, task int) {
		band := bands.piece(task)
		for i, p := range sevenProducts {
			e.sumStrips(strips[i*size+t.stripBytes(band.from, depth.len()):], sumOf(x, p.x, band, depth))
		}
	})
	if err != nil {
		return err
	}

	cols := e.taper(width, 1, strassenBytes/4/depth.len()/t.cols*t.cols, 2*t.cols, t.cols)
	return e.parallel(ctx, len(cols), func(wk *worker, task int) {
		c := cols[task]
		for row := 0; first && row < out.rows; row++ {
			clear(out.row(row)[4*c.from : 4*c.to])
			clear(out.row(row)[4*(width+c.from) : 4*(width+c.to)])
		}
		b := panels{wk.factor.take(t.panelBytes(depth.len(), c.len())), depth.len(), c.len()}
		for i := 0; i < len(sevenProducts) && wk.mayGoOn(ctx); i++ {
			p, next := sevenProducts[i], blockSum{}
			if i+1 < len(sevenProducts) {
				next = sumOf(w, sevenProducts[i+1].w, c, depth)
			}
			e.sumPanels(b, sumOf(w, p.w, c, depth))
			e.multiplyInto(sumOf(out, p.out, rows, c), strips[i*size:][:size], b, next)
		}
		for left := 0; finishes && left < out.cols; left += width {
			own := span{left + c.from, left + c.to}
			sums := out.block(span{0, out.rows}, own)
			e.finish(sums, sums, bias, own)
		}
	})
}
