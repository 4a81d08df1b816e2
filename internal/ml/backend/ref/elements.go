package ref

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A Source returns n consecutive elements of a tensor, which the caller must not change.
type Source func(offset, n int) []float32

// Elements returns a function that computes one element of a node, from only the rows of its operands that this takes.
// given supplies the graph's inputs and parameters. The function is not safe for concurrent use.
func Elements(node *graph.Value, given func(*graph.Value) Source) func(offset int) float64 {
	args := make([]array, max(len(node.Args), mostOperands))
	for i, arg := range node.Args {
		args[i] = operand(arg, given)
	}
	if len(node.Args) < 2 || node.Args[1].Stack == nil {
		return byOffset(define(node.Op, args), node.Shape)
	}
	products, each := make([]func(int) float64, node.Shape[0]), node.Shape[1:]
	for i := range products {
		parts := make([]array, len(args))
		for j := range node.Args {
			parts[j] = args[j].part(i)
		}
		products[i] = byOffset(define(node.Op, parts), each)
	}
	return func(offset int) float64 { return products[offset/each.Len()](offset % each.Len()) }
}

func byOffset(f element, shape tensor.Shape) func(int) float64 {
	index := make([]int, len(shape))
	return func(offset int) float64 { return f(unravel(index, shape, offset)) }
}

func operand(v *graph.Value, given func(*graph.Value) Source) array {
	if v.Op == nil {
		return array{given(v), v.Shape}
	}
	element := Elements(v, given)
	return byRows(v.Shape, func(offset int) []float32 {
		row := make([]float32, v.Shape.Last())
		for i := range row {
			row[i] = float32(element(offset + i))
		}
		return tensor.Of(row, len(row)).To(v.DType).Floats()
	})
}

// byRows returns an array whose rows are computed, each from its offset, when they are first read.
func byRows(shape tensor.Shape, compute func(offset int) []float32) array {
	rows := map[int][]float32{}
	return array{shape: shape, source: func(offset, n int) []float32 {
		column := offset % shape.Last()
		if rows[offset-column] == nil {
			rows[offset-column] = compute(offset - column)
		}
		return rows[offset-column][column:][:n]
	}}
}

// part returns a at an index of its first axis. An extent of 1 serves every index.
func (a array) part(i int) array {
	first := i % a.shape[0] * a.shape[1:].Len()
	return array{func(offset, n int) []float32 { return a.source(first+offset, n) }, a.shape[1:]}
}
