// Package nn has what the networks share: layers that declare their weights,
// and the means to check those against a checkpoint and to run graphs with them.
package nn

import "cosmos/internal/graph"

// A Linear is a fully connected layer with no bias.
type Linear struct {
	weight   *graph.Value
	quantize bool
}

// NewLinear declares the weight of a torch.nn.Linear.
func NewLinear(p graph.Scope, in, out int) Linear { return Linear{weight: p.Weight("weight", out, in)} }

// Int8 returns the layer with the factors of Forward rounded to 8 bits, or not.
func (l Linear) Int8(on bool) Linear { return Linear{l.weight, on} }

// Forward maps x [..., in] to [..., out], in the graph's precision.
func (l Linear) Forward(x *graph.Value) *graph.Value {
	if l.quantize {
		return x.LinearInt8(l.weight)
	}
	return x.Linear(l.weight, nil)
}

// ForwardF32 is Forward with a float32 result.
func (l Linear) ForwardF32(x *graph.Value) *graph.Value { return x.LinearF32(l.weight, nil) }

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
