package graph

import "slices"

// Attention applies [Attention] with v as the queries. bias may be nil.
func (v *Value) Attention(keys, values, bias *Value, scale float32) *Value {
	if !v.canAttend(keys, values) {
		return v
	}
	if bias != nil {
		b := bias.Shape
		ok := len(b) == 3 && (b[0] == 1 || b[0] == v.Shape[1]) && (b[1] == 1 || b[1] == v.Shape[0]) &&
			bias.isF32(b[0], b[1], keys.Shape[0])
		v.graph.require(ok, "Attention needs a bias [heads or 1, queries or 1, keys]", v, keys, bias)
	}
	return v.attend(Attention{Scale: scale}, keys, values, bias)
}

// CausalAttention applies [Attention] with the mask [Causal].
func (v *Value) CausalAttention(keys, values *Value, scale float32) *Value {
	if !v.canAttend(keys, values) {
		return v
	}
	v.graph.require(v.Shape[0] <= keys.Shape[0], "CausalAttention needs a key for each query", v, keys)
	return v.attend(Attention{scale, Causal}, keys, values, nil)
}

// PaddedAttention applies [Attention] with the mask [Padded]. One program then serves
// texts of many lengths, and unlike a bias, the count leaves a GPU its fused kernel.
func (v *Value) PaddedAttention(keys, values, count *Value, scale float32) *Value {
	if !v.canAttend(keys, values) {
		return v
	}
	v.graph.require(count.isF32(1), "PaddedAttention needs a count [1] in float32", count)
	return v.attend(Attention{scale, Padded}, keys, values, count)
}

func (v *Value) canAttend(keys, values *Value) bool {
	q, k := v.Shape, keys.Shape
	ok := len(q) == 3 && len(k) == 3 && k[1] > 0 && q[1]%k[1] == 0 && q[2] == k[2] && slices.Equal(k, values.Shape)
	return v.graph.require(ok, "Attention needs q [queries, heads, dim] and k, v [keys, a divisor of heads, dim]", v, keys, values)
}

func (v *Value) attend(op Op, keys, values, last *Value) *Value {
	p := v.graph.Precision
	return v.graph.node(op, p, v.Shape, v.Cast(p), keys.Cast(p), values.Cast(p), last)
}
