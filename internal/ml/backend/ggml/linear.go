//go:build cgo

package ggml

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func (l *lowering) linear(node *graph.Value, args []array) (y array) {
	in, out := node.Args[0].Shape.Last(), node.Shape.Last()
	stack := args[1].len() / (in * out)
	rows := node.Shape.Len() / out / stack
	t := tiling{width: in, most: min(l.rowsOf(max(in, out)), l.affordable(min(in*out, l.tile)))}
	for i := range stack {
		x, w := args[0].rows(span{i * rows % (args[0].len() / in), rows}, in), args[1].rows(span{i * out, out}, in)
		y.add(l.each(t, func(x view, _ span) view {
			if node.DType != l.precision && stack == 1 { // a network's last layer, which must pass on a NaN
				x = l.widen(l.narrow(x))
			}
			var parts []view
			for _, channels := range (tiling{width: in, most: fit(l.tile, in)}).cut(w) {
				parts = append(parts, l.product(l.stored(w, channels, in), x))
			}
			return l.plusBias(l.join(0, parts), args[2:])
		}, x).pieces...)
	}
	return y
}

// plusBias adds an optional operand to each row.
func (l *lowering) plusBias(y view, bias []array) view {
	if len(bias) == 0 {
		return y
	}
	return l.binary("add", y, l.floats(bias[0], span{0, 1}, y.shape[0]))
}

// product maps w [in, out, ...] and x [in, rows, ...] to [out, rows, ...], in the graph's precision.
//
// On a GPU, ggml takes the factors of a matrix product through fp16, which overflows, or through 8 bits, unless w is bf16
// or x is a few vectors. So quantized weights are expanded a tile at a time, and a product in float32 is six in bf16,
// of three terms of each factor.
func (l *lowering) product(w, x view) view {
	rows := x.shape[1]
	asVectors := rows <= l.vectors && (rows == 1 || x.shape[2]*x.shape[3] == 1)
	switch {
	case w.format == bf16 && l.precision == tensor.BF16, asVectors:
		return l.multiply(w, x)
	case l.precision == tensor.BF16:
		return l.multiply(l.converted(l.widen(w), bf16), x)
	}
	ws, _ := l.terms(l.widen(w))
	_, xs := l.terms(x)
	sum := l.multiply(ws[2], xs[0])
	for _, pair := range [][2]int{{1, 1}, {0, 2}, {1, 0}, {0, 1}, {0, 0}} { // from the smallest
		sum = l.binary("add", sum, l.multiply(ws[pair[0]], xs[pair[1]]))
	}
	return sum
}

// terms returns three tensors of bf16 values whose sum is x, in that format and in float32.
func (l *lowering) terms(x view) (narrow, wide [3]view) {
	for i := range narrow {
		if i < len(narrow)-1 { // a NaN that this loses stays in the remainder
			narrow[i] = l.converted(x, bf16)
		} else {
			narrow[i] = l.narrow(x)
		}
		wide[i] = l.widen(narrow[i])
		x = l.binary("sub", x, wide[i])
	}
	return narrow, wide
}

func (b *builder) multiply(w, x view) view {
	return b.call("mul_mat", [4]int{w.shape[1], x.shape[1], x.shape[2], x.shape[3]}, 2*float64(w.shape[1])*float64(x.len()), b.dense(w), b.dense(x))
}
