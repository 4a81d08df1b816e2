// Package graph describes a network as coarse operators on statically shaped tensors.
// A network is written once against this package, and each device compiles the result.
//
// Tensors are contiguous and channels-last, with no batch axis. Every operator
// accumulates in float32 and rounds once, to its result's format. Norms, matrix products
// and attention give the graph's precision; the other operators keep the format of their
// first operand, which is how a residual stream stays float32.
//
// Weights are inputs like any other, so one compiled block serves every layer.
//
// Building never fails on the spot. The graph remembers its first mistake and
// [Graph.Err] reports it, so model code has no error plumbing.
package graph

import (
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/ml/tensor"
)

// A Graph is a list of operators in the order in which they run.
type Graph struct {
	Name      string
	Precision tensor.DType
	Batched   bool // its rows come from several jobs, so not even the rounding of one may depend on another
	Decoding  bool // it writes a token at a time, so a device may sum its thin products in another order
	// Quantizable marks a layer whose products are large enough to gain from 8 bits: see [Graph.Quantize].
	Quantizable bool

	Inputs  []*Value // given by the caller
	Params  []*Value // given by the checkpoint
	Nodes   []*Value // computed
	Outputs []*Value
	Updates []Update

	err error
}

// A Value is a tensor in a graph. Op is nil for inputs and parameters.
type Value struct {
	Name  string   // of an input or a parameter
	Stack []string // the checkpoint's tensors along the first axis, if it is a parameter made of several
	Op    Op
	Args  []*Value
	DType tensor.DType
	Shape tensor.Shape

	Matrix   bool   // it is a parameter that serves as the weight of a product, or a stack of them
	Exact    bool   // [Graph.Quantize] leaves that weight alone
	Group    int    // the rotation of such a weight in [tensor.I8]
	ScalesOf *Value // the weight, if it is the parameter that holds its scales

	graph *Graph
}

// An Update is an output that is stored over an input.
type Update struct{ Input, Value *Value }

// New returns an empty graph whose matrix products run in the given precision.
func New(name string, precision tensor.DType) *Graph {
	return &Graph{Name: name, Precision: precision}
}

// Err returns the first mistake made in building g.
func (g *Graph) Err() error { return g.err }

// Input declares the next input.
func (g *Graph) Input(name string, dtype tensor.DType, shape ...int) *Value {
	v := g.leaf(name, dtype, shape)
	g.Inputs = append(g.Inputs, v)
	return v
}

// Output declares the next outputs.
func (g *Graph) Output(values ...*Value) {
	for _, v := range values {
		g.claim(v)
		g.Outputs = append(g.Outputs, v)
	}
}

// Update stores v over an input, for state that is carried from run to run.
// The input must have been read for the last time before v is computed.
func (g *Graph) Update(input, v *Value) {
	g.claim(v)
	g.require(slices.Contains(g.Inputs, input) && input.DType == v.DType && slices.Equal(input.Shape, v.Shape),
		"Update needs an input and a value like it", input, v)
	for _, node := range g.Nodes[max(slices.Index(g.Nodes, v.Storage()), 0):] {
		g.require(!node.reads(input), "Update would overwrite an input that is still read", input, node)
	}
	g.Updates = append(g.Updates, Update{input, v})
}

// Uses counts the times that each value is an operand, an output or an update.
func (g *Graph) Uses() map[*Value]int {
	uses := map[*Value]int{}
	for _, v := range g.Outputs {
		uses[v]++
	}
	for _, u := range g.Updates {
		uses[u.Value]++
	}
	for _, node := range g.Nodes {
		for _, arg := range node.Args {
			uses[arg]++
		}
	}
	return uses
}

// claim checks that v can be computed straight into a buffer of the caller's.
func (g *Graph) claim(v *Value) {
	shares := func(other *Value) bool { return other.Storage() == v.Storage() }
	taken := slices.ContainsFunc(g.Outputs, shares) ||
		slices.ContainsFunc(g.Updates, func(u Update) bool { return shares(u.Value) })
	whole := v.Bytes() == v.Storage().Bytes()
	g.require(v.Storage().Op != nil && whole && !taken, "an output must be computed, and given whole and once", v)
}

func (g *Graph) leaf(name string, dtype tensor.DType, shape tensor.Shape) *Value {
	v := &Value{Name: name, DType: dtype, Shape: shape, graph: g}
	g.require(len(shape) > 0 && slices.Min(shape) > 0, "a tensor cannot be empty", v)
	return v
}

// node appends an operator. Absent optional operands come last and are dropped.
func (g *Graph) node(op Op, dtype tensor.DType, shape tensor.Shape, args ...*Value) *Value {
	args = slices.DeleteFunc(args, func(arg *Value) bool { return arg == nil })
	v := &Value{Op: op, Args: args, DType: dtype, Shape: shape, graph: g}
	for _, arg := range args {
		g.require(arg.graph == g, "an operand belongs to another graph", arg)
		for _, u := range g.Updates {
			g.require(arg.Storage() != u.Input, "an input is read after its Update", arg)
		}
	}
	g.Nodes = append(g.Nodes, v)
	return v
}

// require records a broken rule, and reports whether the graph is still sound.
func (g *Graph) require(ok bool, rule string, culprits ...*Value) bool {
	if !ok && g.err == nil {
		var list []string
		for _, v := range culprits {
			if v != nil {
				list = append(list, v.String())
			}
		}
		g.err = fmt.Errorf("graph %s: %s, got %s", g.Name, rule, strings.Join(list, " and "))
	}
	return g.err == nil
}

// Bytes returns the size of v's data.
func (v *Value) Bytes() int64 { return int64(v.Shape.Len()) * int64(v.DType.Size()) }

// Storage returns the value whose memory v uses: v itself, unless it is a Reshape or a Part.
func (v *Value) Storage() *Value {
	switch v.Op.(type) {
	case Reshape, Part:
		return v.Args[0].Storage()
	}
	return v
}

// Offset returns the bytes that come before v in its storage.
func (v *Value) Offset() int64 {
	switch op := v.Op.(type) {
	case Reshape:
		return v.Args[0].Offset()
	case Part:
		return v.Args[0].Offset() + int64(op.Index)*v.Bytes()
	}
	return 0
}

func (v *Value) reads(storage *Value) bool {
	return slices.ContainsFunc(v.Args, func(arg *Value) bool { return arg.Storage() == storage })
}

func (v *Value) String() string {
	name := v.Name
	if v.Op != nil {
		name = strings.TrimPrefix(fmt.Sprintf("%T", v.Op), "graph.")
	}
	return fmt.Sprintf("%s %v%v", name, v.DType, v.Shape)
}
