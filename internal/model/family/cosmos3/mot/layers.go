package mot

import (
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A tower names one half of every layer's weights. The halves are alike but for their norms of queries and keys.
type tower struct {
	suffix       string // of the norms and the MLP
	q, k, v, out string
	qNorm, kNorm string // empty where there is none
}

func (c Config) textTower() tower {
	t := tower{q: "to_q", k: "to_k", v: "to_v", out: "to_out"}
	if c.TextQKNorm {
		t.qNorm, t.kNorm = "norm_q", "norm_k"
	}
	return t
}

var generationTower = tower{
	suffix: "_moe_gen", q: "add_q_proj", k: "add_k_proj", v: "add_v_proj", out: "to_add_out",
	qNorm: "norm_added_q", kNorm: "norm_added_k",
}

// A layer is one tower's half of Cosmos3VLTextMoTDecoderLayer in diffusers.
type layer struct {
	Config
	tower
	scope    graph.Scope
	cos, sin *graph.Value // RoPE's, as [tokens, head dim / 2]
}

// An attention maps queries [tokens, heads, head dim] to the same shape, given the keys and values
// of the same tokens. bareKeys are those keys before their norm and RoPE.
type attention func(q *graph.Value, own keyValues, bareKeys *graph.Value) *graph.Value

// forward maps x [tokens, dim] to the same shape.
func (l layer) forward(x *graph.Value, attend attention) *graph.Value {
	h := l.norm("input_layernorm"+l.suffix, x)
	q := l.projection(l.q, h, l.Heads*l.HeadDim).Reshape(-1, l.Heads, l.HeadDim)
	k := l.projection(l.k, h, l.KVHeads*l.HeadDim).Reshape(-1, l.KVHeads, l.HeadDim)
	v := l.projection(l.v, h, l.KVHeads*l.HeadDim).Reshape(-1, l.KVHeads, l.HeadDim)
	h = attend(l.rotate(l.qNorm, q), keyValues{l.rotate(l.kNorm, k), v}, k)
	x = x.Add(l.projection(l.out, h.Reshape(-1, l.Heads*l.HeadDim), l.Dim))

	h, mlp := l.norm("post_attention_layernorm"+l.suffix, x), "mlp"+l.suffix
	if l.Activation == swiGLU {
		h = l.linear(mlp+".gate_proj", h, l.HiddenDim).Activate(graph.SiLU).Mul(l.linear(mlp+".up_proj", h, l.HiddenDim))
	} else {
		h = l.linear(mlp+".up_proj", h, l.HiddenDim).Activate(graph.ReLU2)
	}
	return x.Add(l.linear(mlp+".down_proj", h, l.Dim))
}

// rotate applies RoPE to queries or keys, after their norm if they have one.
func (l layer) rotate(norm string, x *graph.Value) *graph.Value {
	if norm != "" {
		x = l.norm("self_attn."+norm, x)
	}
	return x.RoPE(l.cos, l.sin)
}

func (l layer) norm(name string, x *graph.Value) *graph.Value {
	return nn.NewRMSNorm(l.scope.Sub(name), x.Shape.Last(), l.Eps).Forward(x)
}

func (l layer) linear(name string, x *graph.Value, out int) *graph.Value {
	return nn.NewLinear(l.scope.Sub(name), x.Shape.Last(), out).Forward(x)
}

// projection is one of the attention's linear layers, which may have a bias.
func (l layer) projection(name string, x *graph.Value, out int) *graph.Value {
	if l.AttentionBias {
		return nn.NewLinearWithBias(l.scope.Sub("self_attn."+name), x.Shape.Last(), out).Forward(x)
	}
	return l.linear("self_attn."+name, x, out)
}

// keyValues are [tokens, key heads, head dim].
type keyValues struct{ k, v *graph.Value }

func (kv keyValues) rows(from, to int) keyValues {
	return keyValues{kv.k.Slice(0, from, to), kv.v.Slice(0, from, to)}
}

func (kv keyValues) concat(next keyValues) keyValues {
	return keyValues{kv.k.Concat(next.k), kv.v.Concat(next.v)}
}

func (c Config) scale() float32 { return float32(1 / math.Sqrt(float64(c.HeadDim))) }

// attendCausally lets each query see the keys up to its own. It takes a long text in blocks of queries, each with only the
// keys that it can see. A GPU has no fused kernel for this, and TensorRT-RTX runs out of workspace on 4,096 tokens at once.
func (c Config) attendCausally(q *graph.Value, own keyValues) *graph.Value {
	const block = 1024
	if q.Shape[0] <= block {
		return q.CausalAttention(own.k, own.v, c.scale())
	}
	var parts []*graph.Value
	for from := 0; from < q.Shape[0]; from += block {
		to := min(from+block, q.Shape[0])
		seen := own.rows(0, to)
		parts = append(parts, q.Slice(0, from, to).CausalAttention(seen.k, seen.v, c.scale()))
	}
	return parts[0].Concat(parts[1:]...)
}

// A prefix is a text as a layer of the generation tower sees it.
type prefix struct {
	keyValues
	// count, if the text is padded, is the number of keys that an attention has without the padding.
	count *graph.Value
}

// attend lets each query see its sequence and the text. The order of keys means nothing, so any padding can come last.
func (c Config) attend(q *graph.Value, own keyValues, text prefix) *graph.Value {
	all := own.concat(text.keyValues)
	if text.count != nil {
		return q.PaddedAttention(all.k, all.v, text.count, c.scale())
	}
	return q.Attention(all.k, all.v, nil, c.scale())
}

// attendPerControl keeps the controls from seeing one another. Each has an attention of its own, over itself, the target
// and the text, and the target takes the weighted mean of its results. shares [controls, heads · head dim] holds the
// weights. The sum starts from the first control's result, so that one's share is its weight less one.
// Reference: multi_control_two_way_attention in cosmos-framework.
func (c Config) attendPerControl(q *graph.Value, own keyValues, text prefix, shares *graph.Value) *graph.Value {
	controls := shares.Shape[0]
	n := q.Shape[0] / (controls + 1)
	targetQ, target := q.Slice(0, controls*n, q.Shape[0]), own.rows(controls*n, q.Shape[0])

	var parts []*graph.Value
	var mean *graph.Value
	for i := range controls {
		both := c.attend(q.Slice(0, i*n, (i+1)*n).Concat(targetQ), own.rows(i*n, (i+1)*n).concat(target), text)
		parts = append(parts, both.Slice(0, 0, n))
		result := both.Slice(0, n, 2*n).Reshape(1, n, -1)
		if i == 0 {
			mean = result.Cast(tensor.F32)
		}
		mean = mean.AddGated(shares.Slice(0, i, i+1), result)
	}
	parts = append(parts, mean.Cast(q.DType).Reshape(targetQ.Shape...))
	return parts[0].Concat(parts[1:]...)
}
