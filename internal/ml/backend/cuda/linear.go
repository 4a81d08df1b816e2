//go:build cuda

package cuda

import (
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// linear does a stack's products as one batch. An x that they share has a batch stride of 0.
func (c *compiler) linear(out, x, w *graph.Value) {
	matrix := func(v *graph.Value) nvidia.Matrix {
		m := dense(v, rowsOf(v), v.Shape.Last())
		if w.Stack != nil && v.Shape[0] > 1 {
			m.Rows, m.BatchStride = v.Shape[1], v.Shape[1:].Len()
		}
		return m
	}
	product := nvidia.Product{Out: matrix(out), A: matrix(x), B: matrix(w), Transposed: true, Batch: max(len(w.Stack), 1)}
	c.multiply(product, whole(out), whole(x), whole(w))
}

// dense describes a matrix in v's format, with no gap between its rows.
func dense(v *graph.Value, rows, columns int) nvidia.Matrix {
	return nvidia.Matrix{DType: v.DType, Rows: rows, Columns: columns, Stride: columns}
}

func (c *compiler) multiply(p nvidia.Product, out, a, b view) {
	if c.method.kernel == own {
		c.ownMultiply(p, out, a, b)
		return
	}
	// On compute capability 12, cuBLAS 13.1 to 13.7 may read out of bounds if a batch's matrices overlap (NVIDIA's issue 6040940).
	calls := 1
	if c.method.singly || c.gpu.Capability/10 == 12 && (p.A.Overlaps() || p.B.Overlaps() || p.Out.Overlaps()) {
		calls, p.Batch = p.Batch, 1
	}
	plan, err := c.blas.Plan(p)
	if c.fail(err) {
		return
	}
	for i := range calls {
		c.step("cublasLtMatmul", func(at []nvidia.Address) error { return plan.Run(at[0], at[1], at[2]) },
			out.after(i*p.Out.BatchStride), a.after(i*p.A.BatchStride), b.after(i*p.B.BatchStride))
	}
}

// ownMultiply gives each block a square tile of the result.
func (c *compiler) ownMultiply(p nvidia.Product, out, a, b view) {
	const side = 64
	tiles := func(n int) int { return (n + side - 1) / side }
	perColumn, perTerm := 1, p.B.Stride
	if p.Transposed {
		perColumn, perTerm = perTerm, perColumn
	}
	kernel := "multiply"
	if p.A.DType == tensor.I8 {
		kernel = "multiply_levels"
	}
	c.launch(kernel, 1, p.Batch*tiles(p.Out.Rows)*tiles(p.Out.Columns)*block, []any{out, a, b, p.Out.Rows, p.Out.Columns, p.A.Columns,
		p.Out.BatchStride, p.Out.Stride, p.A.BatchStride, p.A.Stride, p.B.BatchStride, perColumn, perTerm})
}
