// Package nn has what the networks share: layers that declare their weights,
// and the means to check those against a checkpoint and to run graphs with them.
package nn

import "cosmos/internal/ml/graph"

// A Linear is a fully connected layer.
type Linear struct{ weight, bias *graph.Value }

// NewLinear declares the weight of a torch.nn.Linear that has no bias.
func NewLinear(p graph.Scope, in, out int) Linear { return Linear{weight: p.Weight("weight", out, in)} }

// NewLinearWithBias declares the weight and the bias.
func NewLinearWithBias(p graph.Scope, in, out int) Linear {
	return Linear{weight: p.Weight("weight", out, in), bias: p.Vector("bias", out)}
}

// NewStackedLinear declares several layers of one shape, with no bias, whose products are done at once.
// It maps x [1 or layers, rows, in] to [layers, rows, out].
func NewStackedLinear(p graph.Scope, name string, layers []string, in, out int) Linear {
	weights := make([]string, len(layers))
	for i, layer := range layers {
		weights[i] = layer + ".weight"
	}
	return Linear{weight: p.Stack(name+".weight", weights, out, in)}
}

// Exact keeps the layer out of 8-bit arithmetic, and returns it.
func (l Linear) Exact() Linear {
	l.weight.Exact = true
	return l
}

// Forward maps x [..., in] to [..., out], in the graph's precision.
func (l Linear) Forward(x *graph.Value) *graph.Value { return x.Linear(l.weight, l.bias) }

// ForwardF32 is Forward with a float32 result.
func (l Linear) ForwardF32(x *graph.Value) *graph.Value { return x.LinearF32(l.weight, l.bias) }

// An RMSNorm normalises the last axis and applies a gain.
type RMSNorm struct {
	gain *graph.Value
	eps  float32
}

// NewRMSNorm declares the gain.
func NewRMSNorm(p graph.Scope, dim int, eps float32) RMSNorm {
	return RMSNorm{p.Vector("weight", dim), eps}
}

// Forward keeps x's shape.
func (n RMSNorm) Forward(x *graph.Value) *graph.Value { return x.RMSNorm(n.gain, n.eps) }
