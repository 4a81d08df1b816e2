package cpu

import (
	"context"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// copyRuns fills out with runs of the given number of elements, taking the
// i-th from the element of x that source(i) names.
func (e engine) copyRuns(ctx context.Context, out, x tensor.Tensor, run int, source func(i int) int) error {
	return e.elements(ctx, out, func(at span) {
		for from := at.from; from < at.to; {
			within := from % run
			n, start := min(run-within, at.to-from), source(from/run)+within
			dst, src := span{from, from + n}.of(out), span{start, start + n}.of(x)
			if dst.dtype == src.dtype {
				copy(dst.data, src.data)
			} else { // a weight in its stored format
				e.convert(dst, src)
			}
			from += n
		}
	})
}

func (e engine) slice(ctx context.Context, op graph.Slice, out, x tensor.Tensor) error {
	inner, whole := x.Shape[op.Axis+1:].Len(), x.Shape[op.Axis]
	return e.copyRuns(ctx, out, x, out.Shape[op.Axis]*inner, func(i int) int { return (i*whole + op.From) * inner })
}

func (e engine) concat(ctx context.Context, out tensor.Tensor, parts []tensor.Tensor) error {
	from := 0
	for _, part := range parts {
		to := from + part.Shape[0]
		if err := e.copyRuns(ctx, out.Slice(from, to), part, part.Shape.Len(), func(int) int { return 0 }); err != nil {
			return err
		}
		from = to
	}
	return nil
}

func (e engine) transpose(ctx context.Context, op graph.Transpose, out, x tensor.Tensor) error {
	a, b, inner := x.Shape[op.Axis], x.Shape[op.Axis+1], x.Shape[op.Axis+2:].Len()
	return e.copyRuns(ctx, out, x, inner, func(i int) int { return ((i/a/b*a+i%a)*b + i/a%b) * inner })
}

func (e engine) upsample2x(ctx context.Context, out, x tensor.Tensor) error {
	width, channels := x.Shape[2], x.Shape[3]
	return e.copyRuns(ctx, out, x, channels, func(i int) int {
		row, column := i/(2*width), i%(2*width)
		return (row/2*width + column/2) * channels
	})
}
