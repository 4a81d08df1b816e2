package cpu

import (
	"context"

	"cosmos/internal/ml/tensor"
)

func (e engine) rmsNorm(ctx context.Context, eps float32, out, x, gain matrix) error {
	return e.rows(ctx, x.rows, x.cols, func(rows span) {
		e.normalize(out.rowSpan(rows), x.rowSpan(rows), gain.repeat(0), matrix{}, eps)
	})
}

func (e engine) rope(ctx context.Context, out, x tensor.Tensor, cos, sin matrix) error {
	tokens, width := x.Shape[0], x.Shape[1:].Len()
	dst, src := dense(out.Data, out.DType, tokens, width), dense(x.Data, x.DType, tokens, width)
	return e.rows(ctx, tokens, width, func(rows span) {
		e.rotate(dst.rowSpan(rows), src.rowSpan(rows), cos.rowSpan(rows), sin.rowSpan(rows))
	})
}

func (e engine) layerNormModulate(ctx context.Context, eps float32, out, x, shift, scale tensor.Tensor) error {
	return e.byFrame(ctx, x, func(frame int, rows span) {
		e.normalize(rowsOf(out).rowSpan(rows), rowsOf(x).rowSpan(rows), rowsOf(scale).repeat(frame), rowsOf(shift).repeat(frame), eps)
	})
}

func (e engine) addGated(ctx context.Context, out, x, gate, y tensor.Tensor) error {
	return e.byFrame(ctx, x, func(frame int, rows span) {
		e.add(rowsOf(out).rowSpan(rows), rowsOf(x).rowSpan(rows), rowsOf(y).rowSpan(rows), rowsOf(gate).repeat(frame))
	})
}

// addAndNormalize is addGated and then layerNormModulate, a few rows at a time.
func (e engine) addAndNormalize(ctx context.Context, eps float32, out tensor.Tensor, in []tensor.Tensor) error {
	x, gate, y, shift, scale, sum := rowsOf(in[0]), rowsOf(in[1]), rowsOf(in[2]), rowsOf(in[3]), rowsOf(in[4]), rowsOf(in[5])
	return e.byFrame(ctx, out, func(frame int, rows span) {
		e.add(sum.rowSpan(rows), x.rowSpan(rows), y.rowSpan(rows), gate.repeat(frame))
		e.normalize(rowsOf(out).rowSpan(rows), sum.rowSpan(rows), scale.repeat(frame), shift.repeat(frame), eps)
	})
}

// addRepeated adds y to each stretch of x that is as long.
func (e engine) addRepeated(ctx context.Context, out, x, y tensor.Tensor) error {
	return e.elements(ctx, y, func(at span) {
		for from := 0; from < x.Shape.Len(); from += y.Shape.Len() {
			here := span{from + at.from, from + at.to}
			e.add(here.of(out), here.of(x), at.of(y), matrix{})
		}
	})
}

// byFrame shares out the rows of x [frames, patches, dim] in spans that lie within a frame.
func (e engine) byFrame(ctx context.Context, x tensor.Tensor, do func(frame int, rows span)) error {
	patches := x.Shape[1]
	return e.rows(ctx, x.Shape[0]*patches, x.Shape[2], func(rows span) {
		for frame := rows.from / patches; frame*patches < rows.to; frame++ {
			do(frame, span{max(rows.from, frame*patches), min(rows.to, (frame+1)*patches)})
		}
	})
}
