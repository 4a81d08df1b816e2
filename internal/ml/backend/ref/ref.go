// Package ref is the device that every other one is tested against. Each operator is its
// definition, written element by element in float64, with no thought for speed.
package ref

import (
	"context"
	"fmt"
	"slices"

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

// An array is an operand. It may be too large for the host, so an operator asks only for the rows that it needs.
type array struct {
	source Source
	shape  tensor.Shape
}

// at returns an element. An axis of extent 1 broadcasts, and an absent operand is zero.
func (a array) at(index ...int) float64 {
	if a.source == nil {
		return 0
	}
	offset := 0
	for axis, i := range index {
		if a.shape[axis] > 1 {
			offset = offset*a.shape[axis] + i
		}
	}
	return float64(a.source(offset, 1)[0])
}

// row returns the last axis at the given indices of the others.
func (a array) row(index []int) []float32 { return a.source(a.rowOffset(index), a.shape.Last()) }

func (a array) rowOffset(index []int) (offset int) {
	for axis, i := range index[:len(a.shape)-1] {
		offset = offset*a.shape[axis] + i
	}
	return offset * a.shape.Last()
}

// An element function returns an operator's result at one index.
type element func(i []int) float64

// mostOperands holds for every operator but Concat.
const mostOperands = 4

// unravel sets index to that of the element at an offset.
func unravel(index []int, shape tensor.Shape, offset int) []int {
	for axis := range slices.Backward(index) {
		index[axis], offset = offset%shape[axis], offset/shape[axis]
	}
	return index
}

func compute(_ context.Context, step backend.Step, out tensor.Tensor, in []tensor.Tensor) error {
	args := make([]array, max(len(in), mostOperands))
	for i, t := range in {
		if t.DType.Quantized() {
			t = t.To(step.In[i].DType)
		}
		values := t.Floats()
		args[i] = array{func(offset, n int) []float32 { return values[offset:][:n] }, t.Shape}
	}
	f := define(step.Node.Op, args)
	if f == nil {
		return fmt.Errorf("no kernel for %T", step.Node.Op)
	}

	values, index := make([]float32, out.Shape.Len()), make([]int, len(out.Shape))
	for n := range values {
		values[n] = float32(f(unravel(index, out.Shape, n)))
	}
	out.DType.Encode(out.Data, values)
	return nil
}
