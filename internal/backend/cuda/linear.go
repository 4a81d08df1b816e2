//go:build cuda

package cuda

import (
	"cosmos/internal/backend/cuda/nvidia"
	"cosmos/internal/graph"
)

func (c *compiler) linear(out, x, w *graph.Value) {
	dense := func(v *graph.Value) nvidia.Matrix {
		return nvidia.Matrix{DType: v.DType, Rows: rowsOf(v), Columns: v.Shape.Last(), Stride: v.Shape.Last()}
	}
	c.multiply(nvidia.Product{Out: dense(out), A: dense(x), B: dense(w), Transposed: true, Batch: 1}, whole(out), whole(x), whole(w))
}

func (c *compiler) multiply(p nvidia.Product, out, a, b view) {
	if plan, err := c.blas.Plan(p); !c.fail(err) {
		c.step("cublasLtMatmul", func(at []nvidia.Address) error { return plan.Run(at[0], at[1], at[2]) }, out, a, b)
	}
}
