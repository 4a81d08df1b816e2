package cpu

import (
	"context"

	"cosmos/internal/ml/tensor"
)

// A task of linear packs a block of weights that stays in the L2 cache, and streams its
// rows of x past it. Packing is all that ever reads the weights, so they need no other copy.
const (
	blockSteps   = 256  // words of depth in a block
	blockVectors = 32   // vectors of columns in a block
	blockRows    = 1536 // rows that share one packing
)

func (e engine) linear(ctx context.Context, out, x, w matrix, bias tensor.Tensor) error {
	t := e.tile()
	if e.mixesRows && t.suitsStrassen(out, x) {
		return e.strassen(ctx, out, x, w, bias)
	}
	depths := split{x.cols, blockSteps * 4 / t.operand.Size()}
	rows := evenSplit(out.rows, blockRows, t.rows)
	cols := e.taper(out.cols, rows.count(), blockVectors*t.lanes/t.cols*t.cols, t.cols, t.cols)
	if len(cols) < len(e.workers) {
		rows = evenSplit(out.rows, min(blockRows, max(e.share(out.rows, len(cols)), 16*t.rows)), t.rows)
	}

	return e.parallel(ctx, rows.count()*len(cols), func(wk *worker, task int) {
		r, c := rows.piece(task%rows.count()), cols[task/rows.count()]
		sums := t.sums(&wk.sums, r.len(), c.len())
		for i := 0; i < depths.count() && wk.mayGoOn(ctx); i++ {
			d := depths.piece(i)
			b := panels{wk.factor.take(t.panelBytes(d.len(), c.len())), d.len(), c.len()}
			e.packTransposed(b, w.block(c, d))
			e.multiply(sums, x.block(r, d), b, i > 0)
		}
		e.finish(out.block(r, c), sums, bias, c)
	})
}

// finish stores sums in out, with the given columns of the bias added if there is one, and applies the epilogue.
func (e engine) finish(out, sums matrix, bias tensor.Tensor, cols span) {
	if bias.Data == nil {
		e.convert(out, sums)
	} else {
		e.add(out, sums, cols.of(bias).repeat(0), matrix{})
	}
	e.applyEpilogue(out)
}

// applyEpilogue works on the rounded result, so it gives the bits of an activation that stands alone.
func (e engine) applyEpilogue(out matrix) {
	if e.epilogue != nil {
		e.activate(out, out, *e.epilogue)
	}
}
