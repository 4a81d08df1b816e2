//go:build cgo

package ggml

import "cosmos/internal/ml/tensor"

// columns returns a part of each row of x.
func (l *lowering) columns(x array, width int, part span) (out array) {
	if x.len() > width && width <= l.tile {
		return l.each(l.byElements(width), func(x view, _ span) view { return l.dense(x.part(0, part)) }, x)
	}
	for from := part.from; from < x.len(); from += width {
		out.add(x.rows(span{from, part.n}, 1).pieces...)
	}
	return out
}

// transpose swaps the first two axes of each stretch of x that has a shape.
func (l *lowering) transpose(x array, shape tensor.Shape) (out array) {
	rows, columns, inner := shape[0], shape[1], shape[2:].Len()
	switch {
	case rows == 1 || columns == 1:
		return x
	case shape.Len() <= l.tile:
		return l.each(l.byElements(shape.Len()), func(x view, s span) view { return l.dense(x.as(inner, columns, rows, s.n).swap(1, 2)) }, x)
	}
	for i := range x.len() / shape.Len() {
		matrix := x.rows(span{i, 1}, shape.Len())
		if rows >= columns || rows*inner > l.tile {
			for column := range columns {
				out.add(l.columns(matrix, columns*inner, span{column * inner, inner}).pieces...)
			}
			continue
		}
		for _, s := range spans(columns, fit(l.tile, rows*inner)) {
			parts := make([]view, rows)
			for row := range parts {
				parts[row] = l.floats(matrix, span{row*columns + s.from, s.n}, inner).as(inner, 1, s.n)
			}
			out.add(l.join(1, parts))
		}
	}
	return out
}

// upsample repeats each pixel, and then each row.
func (l *lowering) upsample(x array, shape tensor.Shape) array {
	width, channels := shape[2], shape[3]
	return l.each(tiling{width: width * channels, most: l.rowsOf(4 * width * channels)}, func(x view, rows span) view {
		wide := l.repeat(x.as(channels, 1, width*rows.n), channels, 2, width*rows.n)
		return l.repeat(wide.as(2*width*channels, 1, rows.n), 2*width*channels, 2, rows.n)
	}, x)
}
