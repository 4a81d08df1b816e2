package graph

import (
	"slices"

	"cosmos/internal/ml/tensor"
)

// After a mistake each builder returns its receiver, since the result's shape is unknown.

// Linear applies [Linear], after casting x to w's format. bias may be nil.
func (v *Value) Linear(w, bias *Value) *Value { return v.linear(w, bias, v.graph.Precision) }

// LinearF32 is Linear with its float32 sums left unrounded.
func (v *Value) LinearF32(w, bias *Value) *Value { return v.linear(w, bias, tensor.F32) }

func (v *Value) linear(w, bias *Value, dtype tensor.DType) *Value {
	if w.Stack != nil {
		ok := len(w.Shape) == 3 && len(v.Shape) == 3 && (v.Shape[0] == 1 || v.Shape[0] == w.Shape[0]) && v.Shape[2] == w.Shape[2] && bias == nil
		if !v.graph.require(ok, "Linear with a stack [n, out, in] needs x [1 or n, rows, in] and no bias", v, w, bias) {
			return v
		}
		return v.graph.node(Linear{}, dtype, tensor.Shape{w.Shape[0], v.Shape[1], w.Shape[1]}, v.Cast(w.DType), w)
	}
	ok := len(w.Shape) == 2 && v.Shape.Last() == w.Shape[1] && (bias == nil || bias.isF32(w.Shape[0]))
	if !v.graph.require(ok, "Linear needs x [..., in], w [out, in] and bias [out]", v, w, bias) {
		return v
	}
	return v.graph.node(Linear{}, dtype, with(v.Shape, len(v.Shape)-1, w.Shape[0]), v.Cast(w.DType), w, bias)
}

// Conv3D applies [Conv3D], after casting x to w's format. bias may be nil.
func (v *Value) Conv3D(w, bias *Value, op Conv3D) *Value {
	g := v.graph
	ok := len(v.Shape) == 4 && len(w.Shape) == 5 && v.Shape[3] == w.Shape[1] && (bias == nil || bias.isF32(w.Shape[0]))
	if !g.require(ok, "Conv3D needs x [t, h, w, in], w [out, in, kt, kh, kw] and bias [out]", v, w, bias) {
		return v
	}
	shape := with(v.Shape, 3, w.Shape[0])
	for axis, pad := range op.Pad {
		room := pad[0] + v.Shape[axis] + pad[1] - w.Shape[2+axis]
		if !g.require(room >= 0 && op.Stride[axis] > 0, "Conv3D needs a stride, and a kernel that fits", v, w) {
			return v
		}
		shape[axis] = room/op.Stride[axis] + 1
	}
	return g.node(op, g.Precision, shape, v.Cast(w.DType), w, bias)
}

// LayerNormModulate applies [LayerNormModulate].
func (v *Value) LayerNormModulate(shift, scale *Value, eps float32) *Value {
	v.graph.require(shift.isPerFrame(v) && scale.isPerFrame(v),
		"LayerNormModulate needs x [frames, patches, dim] and shift, scale [frames, dim]", v, shift, scale)
	return v.graph.node(LayerNormModulate{eps}, v.graph.Precision, v.Shape, v, shift, scale)
}

// RMSNorm applies [RMSNorm].
func (v *Value) RMSNorm(gain *Value, eps float32) *Value {
	v.graph.require(gain.isF32(v.Shape.Last()), "RMSNorm needs x [..., dim] and gain [dim]", v, gain)
	return v.graph.node(RMSNorm{eps}, v.graph.Precision, v.Shape, v, gain)
}

// RoPE applies [RoPE].
func (v *Value) RoPE(cos, sin *Value) *Value {
	tokens, dim := v.Shape[0], v.Shape.Last()
	v.graph.require(len(v.Shape) == 3 && dim%2 == 0 && cos.isF32(tokens, dim/2) && sin.isF32(tokens, dim/2),
		"RoPE needs x [tokens, heads, dim] and cos, sin [tokens, dim/2]", v, cos, sin)
	return v.graph.node(RoPE{}, v.DType, v.Shape, v, cos, sin)
}

// Activate applies an [Activation].
func (v *Value) Activate(f Activation) *Value { return v.graph.node(f, v.DType, v.Shape, v) }

// Add applies [Add].
func (v *Value) Add(y *Value) *Value {
	ok := slices.Equal(y.Shape, v.Shape) || slices.Equal(y.Shape, with(v.Shape, 0, 1))
	v.graph.require(ok, "Add needs operands of one shape, or a second whose first extent is 1", v, y)
	return v.graph.node(Add{}, v.DType, v.Shape, v, y)
}

// Mul applies [Mul].
func (v *Value) Mul(y *Value) *Value {
	v.graph.require(slices.Equal(v.Shape, y.Shape), "Mul needs operands of one shape", v, y)
	return v.graph.node(Mul{}, v.DType, v.Shape, v, y)
}

// AddGated applies [AddGated].
func (v *Value) AddGated(gate, y *Value) *Value {
	v.graph.require(gate.isPerFrame(v) && slices.Equal(v.Shape, y.Shape),
		"AddGated needs x, y [frames, patches, dim] and gate [frames, dim]", v, gate, y)
	return v.graph.node(AddGated{}, v.DType, v.Shape, v, gate, y)
}

// Cast applies [Cast], unless v has that format already.
func (v *Value) Cast(dtype tensor.DType) *Value {
	if v.DType == dtype {
		return v
	}
	return v.graph.node(Cast{}, dtype, v.Shape, v)
}

func (v *Value) isF32(shape ...int) bool {
	return v.DType == tensor.F32 && slices.Equal(v.Shape, shape)
}

func (v *Value) isPerFrame(x *Value) bool {
	return len(x.Shape) == 3 && v.isF32(x.Shape[0], x.Shape[2])
}
