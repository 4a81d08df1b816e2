//go:build cuda

package cuda

import (
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
)

// linear does a stack's products as one batch. An x that they share has a batch stride of 0.
func (c *compiler) linear(out, x, w *graph.Value) {
	dense := func(v *graph.Value) nvidia.Matrix {
		m := nvidia.Matrix{DType: v.DType, Rows: rowsOf(v), Columns: v.Shape.Last(), Stride: v.Shape.Last()}
		if w.Stack != nil && v.Shape[0] > 1 {
			m.Rows, m.BatchStride = v.Shape[1], v.Shape[1:].Len()
		}
		return m
	}
	product := nvidia.Product{Out: dense(out), A: dense(x), B: dense(w), Transposed: true, Batch: max(len(w.Stack), 1)}
	c.multiply(product, whole(out), whole(x), whole(w))
}

func (c *compiler) multiply(p nvidia.Product, out, a, b view) {
	if plan, err := c.blas.Plan(p); !c.fail(err) {
		c.step("cublasLtMatmul", func(at []nvidia.Address) error { return plan.Run(at[0], at[1], at[2]) }, out, a, b)
	}
}
