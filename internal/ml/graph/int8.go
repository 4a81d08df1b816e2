package graph

import (
	"slices"

	"cosmos/internal/ml/tensor"
)

// A Quantization is a way to do a network's large products in 8 bits.
type Quantization uint8

const (
	// Unquantized leaves them in the graph's precision.
	Unquantized Quantization = iota
	// Int8 rotates both factors and then rounds them. See [tensor.Rotate].
	Int8
	// UnrotatedInt8 only rounds them, and leaves out the layers that have a bias.
	UnrotatedInt8
)

// widestInt8 is the longest row whose sum of products is sure to fit 32 bits.
const widestInt8 = 1 << 17

// Quantize turns each [Linear] of a weight into a [LinearInt8], if g is Quantizable.
// The weight becomes [tensor.I8], and is followed among the parameters by its scales.
func (g *Graph) Quantize(q Quantization) {
	if q == Unquantized || !g.Quantizable {
		return
	}
	var params []*Value
	for _, w := range g.Params {
		params = append(params, w)
		products := slices.DeleteFunc(slices.Clone(g.Nodes), func(node *Value) bool { return !node.reads(w) })
		unfit := func(node *Value) bool { return node.Op != Linear{} || q == UnrotatedInt8 && len(node.Args) > 2 }
		if !w.Matrix || w.Exact || w.DType == tensor.I8 || w.Shape.Last() > widestInt8 || slices.ContainsFunc(products, unfit) {
			continue
		}
		if w.DType = tensor.I8; q == Int8 {
			w.Group = tensor.RotationGroup(w.Shape.Last())
		}
		scales := g.leaf(w.Name+"_scale", tensor.F32, w.Shape[:len(w.Shape)-1])
		scales.ScalesOf, params = w, append(params, scales)
		for _, node := range products {
			node.Op, node.Args = LinearInt8{w.Group}, slices.Insert(node.Args, 2, scales)
		}
	}
	g.Params = params
}
