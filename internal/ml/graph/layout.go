package graph

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/tensor"
)

// Reshape applies [Reshape]. One extent may be -1, for whatever remains.
func (v *Value) Reshape(extents ...int) *Value {
	shape := tensor.Shape(slices.Clone(extents))
	if free := slices.Index(shape, -1); free >= 0 && shape.Len() < 0 {
		shape[free] = v.Shape.Len() / -shape.Len()
	}
	ok := shape.Len() == v.Shape.Len() && len(shape) > 0 && slices.Min(shape) > 0
	if !v.graph.require(ok, fmt.Sprintf("Reshape to %v needs as many elements", tensor.Shape(extents)), v) {
		return v
	}
	return v.graph.node(Reshape{}, v.DType, shape, v)
}

// Slice copies the indices [from, to) of an axis.
func (v *Value) Slice(axis, from, to int) *Value {
	ok := 0 <= axis && axis < len(v.Shape) && 0 <= from && from < to && to <= v.Shape[axis]
	if !v.graph.require(ok, fmt.Sprintf("Slice needs indices %d to %d on axis %d", from, to, axis), v) {
		return v
	}
	return v.graph.node(Slice{axis, from}, v.DType, with(v.Shape, axis, to-from), v)
}

// Chunk cuts the last axis into n equal parts.
func (v *Value) Chunk(n int) []*Value {
	v.graph.require(v.Shape.Last()%n == 0, fmt.Sprintf("Chunk needs a last axis that %d divides", n), v)
	parts, size := make([]*Value, n), v.Shape.Last()/n
	for i := range parts {
		parts[i] = v.Slice(len(v.Shape)-1, i*size, (i+1)*size)
	}
	return parts
}

// Unstack returns each [Part] of v.
func (v *Value) Unstack() []*Value {
	parts := slices.Repeat([]*Value{v}, v.Shape[0])
	if v.graph.require(len(v.Shape) > 1, "Unstack needs two axes or more", v) {
		for i := range parts {
			parts[i] = v.graph.node(Part{i}, v.DType, v.Shape[1:], v)
		}
	}
	return parts
}

// Concat applies [Concat] to v and the values that follow it.
func (v *Value) Concat(rest ...*Value) *Value {
	length := v.Shape[0]
	for _, next := range rest {
		v.graph.require(next.DType == v.DType && slices.Equal(next.Shape[1:], v.Shape[1:]),
			"Concat needs operands that differ in their first axis alone", v, next)
		length += next.Shape[0]
	}
	return v.graph.node(Concat{}, v.DType, with(v.Shape, 0, length), append([]*Value{v}, rest...)...)
}

// Transpose applies [Transpose].
func (v *Value) Transpose(axis int) *Value {
	if !v.graph.require(0 <= axis && axis+1 < len(v.Shape), fmt.Sprintf("Transpose needs an axis after %d", axis), v) {
		return v
	}
	shape := slices.Clone(v.Shape)
	shape[axis], shape[axis+1] = shape[axis+1], shape[axis]
	return v.graph.node(Transpose{axis}, v.DType, shape, v)
}

// Upsample2x applies [Upsample2x].
func (v *Value) Upsample2x() *Value {
	s := v.Shape
	if !v.graph.require(len(s) == 4, "Upsample2x needs x [t, h, w, c]", v) {
		return v
	}
	return v.graph.node(Upsample2x{}, v.DType, tensor.Shape{s[0], 2 * s[1], 2 * s[2], s[3]}, v)
}

// with returns shape with one extent replaced.
func with(shape tensor.Shape, axis, extent int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = extent
	return shape
}
