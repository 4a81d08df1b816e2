// Package ref is the device that every other one is tested against. Each operator is its
// definition, written element by element in float64, with no thought for speed.
package ref

import (
	"context"
	"fmt"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/host"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Device implements [backend.Device].
type Device struct{ host.Memory }

// Name implements [backend.Device].
func (Device) Name() string { return "ref" }

// Precision implements [backend.Device].
func (Device) Precision() tensor.DType { return tensor.F32 }

// Compile implements [backend.Device].
func (Device) Compile(_ context.Context, g *graph.Graph) (backend.Program, error) {
	return host.Compile(g, backend.Steps, compute)
}

// An array is an operand.
type array struct {
	values []float32
	shape  tensor.Shape
}

// at returns an element. An axis of extent 1 broadcasts, and an absent operand is zero.
func (a array) at(index ...int) float64 {
	if a.values == nil {
		return 0
	}
	offset := 0
	for axis, i := range index {
		if a.shape[axis] > 1 {
			offset = offset*a.shape[axis] + i
		}
	}
	return float64(a.values[offset])
}

// row returns the last axis at the given indices of the others.
func (a array) row(index []int) []float32 {
	offset := 0
	for axis, i := range index[:len(a.shape)-1] {
		offset = offset*a.shape[axis] + i
	}
	return a.values[offset*a.shape.Last():][:a.shape.Last()]
}

// An element function returns an operator's result at one index, given in row-major order.
type element func(i []int) float64

func compute(_ context.Context, step backend.Step, out tensor.Tensor, in []tensor.Tensor) error {
	const most = 4 // operands, but for Concat
	args := make([]array, max(len(in), most))
	for i, t := range in {
		args[i] = array{t.Floats(), t.Shape}
	}
	f := define(step.Node.Op, args)
	if f == nil {
		return fmt.Errorf("no kernel for %T", step.Node.Op)
	}

	values, index := make([]float32, out.Shape.Len()), make([]int, len(out.Shape))
	for n := range values {
		for axis, rest := len(index)-1, n; axis >= 0; axis-- {
			index[axis], rest = rest%out.Shape[axis], rest/out.Shape[axis]
		}
		values[n] = float32(f(index))
	}
	out.DType.Encode(out.Data, values)
	return nil
}
