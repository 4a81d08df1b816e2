package graph

import (
	"fmt"

	"cosmos/internal/ml/tensor"
)

// A Scope declares parameters under a dotted prefix, as PyTorch names them.
type Scope struct {
	graph  *Graph
	prefix string
}

// Scope returns the scope with no prefix.
func (g *Graph) Scope() Scope { return Scope{graph: g} }

// Sub returns the scope of a submodule.
func (s Scope) Sub(name string) Scope { return Scope{s.graph, s.prefix + name + "."} }

// At returns the scope of a member of a module list.
func (s Scope) At(list string, index int) Scope { return s.Sub(fmt.Sprintf("%s.%d", list, index)) }

// Weight declares the operand of a matrix product, in the graph's precision.
func (s Scope) Weight(name string, shape ...int) *Value {
	v := s.param(name, s.graph.Precision, shape)
	v.Matrix = len(shape) == 2
	return v
}

// Stack declares several weights of one shape as a single operand, with an axis before theirs.
func (s Scope) Stack(name string, weights []string, shape ...int) *Value {
	v := s.Weight(name, append([]int{len(weights)}, shape...)...)
	v.Matrix = true
	for _, weight := range weights {
		v.Stack = append(v.Stack, s.prefix+weight)
	}
	return v
}

// Vector declares a bias or a gain, which is float32 in every precision.
func (s Scope) Vector(name string, shape ...int) *Value { return s.param(name, tensor.F32, shape) }

func (s Scope) param(name string, dtype tensor.DType, shape tensor.Shape) *Value {
	v := s.graph.leaf(s.prefix+name, dtype, shape)
	s.graph.Params = append(s.graph.Params, v)
	return v
}

// Tensors returns the names and the shape of the checkpoint's tensors that a parameter is made of.
func (v *Value) Tensors() (names []string, shape tensor.Shape) {
	if v.Stack != nil {
		return v.Stack, v.Shape[1:]
	}
	return []string{v.Name}, v.Shape
}
