package graph

import (
	"fmt"

	"cosmos/internal/tensor"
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
	return s.param(name, s.graph.Precision, shape)
}

// Vector declares a bias or a gain, which is float32 in every precision.
func (s Scope) Vector(name string, shape ...int) *Value { return s.param(name, tensor.F32, shape) }

func (s Scope) param(name string, dtype tensor.DType, shape tensor.Shape) *Value {
	v := s.graph.leaf(s.prefix+name, dtype, shape)
	s.graph.Params = append(s.graph.Params, v)
	return v
}
