//go:build cuda

package cuda

import (
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// runLength is how many elements of a row a thread of quantized.cu has.
const runLength = 16

// HasInt8 implements [backend.Quantizer].
func (*Device) HasInt8() bool { return true }

// suitsIntegerCores reports whether cuBLASLt takes a weight for an integer product. Its manual wants both sides in multiples of 4.
func suitsIntegerCores(w *graph.Value) bool {
	return w.Shape.Last()%4 == 0 && w.Shape[len(w.Shape)-2]%4 == 0
}

// linearInt8 rounds x, multiplies the levels, and scales the sums, which then have the activation f.
// It takes as many rows at a time as keep the sums within a limit. A stack's products share the rounding of an x that they share.
func (c *compiler) linearInt8(op graph.LinearInt8, out *graph.Value, f graph.Activation) {
	x, w, weightScales, bias := c.node.Args[0], c.node.Args[1], c.node.Args[2], optional(c.node.Args, 3)
	products, depth, width := max(len(w.Stack), 1), x.Shape.Last(), out.Shape.Last()
	rows, stride, narrowed := rowsOf(out)/products, roundUp(depth, runLength), 0
	if c.node.DType == tensor.BF16 {
		narrowed = 1
	}
	padding := 1
	if c.method.kernel != own {
		padding = 32 // cuBLASLt has no integer kernel for some small numbers of rows. The others' sums are not read.
	}
	most := roundUp(min(max(c.mostScores/width, 1), rows), padding)
	levels, rowScales := temporary(tensor.I8, most, stride), temporary(tensor.F32, most)
	sums := temporary(tensor.F32, most, width) // of int32, in truth

	for first := 0; first < rows; first += most {
		n := min(most, rows-first)
		product := nvidia.Product{Out: dense(sums, roundUp(n, padding), width), B: dense(w, width, depth), Transposed: true, Batch: 1}
		product.A = nvidia.Matrix{DType: tensor.I8, Rows: product.Out.Rows, Columns: depth, Stride: stride}
		for i := range products {
			if i == 0 || rowsOf(x) > rows {
				lanes := lanesFor(stride / runLength)
				c.launch("quantize", widthFor(depth), n*lanes, []any{n, lanes, levels, rowScales, view{x, (i*rows + first) * depth}, depth, op.Group})
			}
			c.multiply(product, whole(sums), whole(levels), view{w, i * width * depth})
			c.overElements("restore", n*width, width, view{out, (i*rows + first) * width}, sums, rowScales,
				view{weightScales, i * width}, bias, width, narrowed, int(f))
		}
	}
}

func roundUp[T int | int64](n, unit T) T { return (n + unit - 1) / unit * unit }
