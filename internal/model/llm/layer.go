package llm

import (
	"fmt"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A layer is LlamaDecoderLayer in transformers, which Qwen's differ from only in biases and norms.
type layer struct {
	norm1, norm2 nn.RMSNorm
	attention    Attention
	mlp          MLP
}

func (c Config) newLayer(p graph.Scope) layer {
	names := AttentionNames{Q: "q_proj", K: "k_proj", V: "v_proj", Out: "o_proj", QNorm: "q_norm", KNorm: "k_norm"}
	return layer{
		norm1:     nn.NewRMSNorm(p.Sub("input_layernorm"), c.Dim, c.Eps),
		attention: c.NewAttention(p.Sub("self_attn"), names),
		norm2:     nn.NewRMSNorm(p.Sub("post_attention_layernorm"), c.Dim, c.Eps),
		mlp:       c.NewMLP(p.Sub("mlp")),
	}
}

// forward maps x [tokens, dim] to the same shape.
func (l layer) forward(x, cos, sin *graph.Value) *graph.Value {
	q, k, v := l.attention.Project(l.norm1.Forward(x))
	x = x.Add(l.attention.Output(q.RoPE(cos, sin).CausalAttention(k.RoPE(cos, sin), v, l.attention.Scale)))
	return x.Add(l.mlp.Forward(l.norm2.Forward(x)))
}

// AttentionNames are a checkpoint's names for the parts of an [Attention].
type AttentionNames struct{ Q, K, V, Out, QNorm, KNorm string }

// An Attention is the layers on either side of the operator. Positions and masks are left to its user.
type Attention struct {
	Scale float32 // of the scores

	q, k, v, out nn.Linear
	qNorm, kNorm *nn.RMSNorm
	headDim      int
}

// NewAttention declares the weights.
func (c Config) NewAttention(p graph.Scope, names AttentionNames) Attention {
	linear := func(name string, in, out int, bias bool) nn.Linear {
		if bias {
			return nn.NewLinearWithBias(p.Sub(name), in, out)
		}
		return nn.NewLinear(p.Sub(name), in, out)
	}
	a := Attention{
		Scale:   float32(1 / math.Sqrt(float64(c.HeadDim))),
		q:       linear(names.Q, c.Dim, c.Heads*c.HeadDim, c.QKVBias),
		k:       linear(names.K, c.Dim, c.KVHeads*c.HeadDim, c.QKVBias),
		v:       linear(names.V, c.Dim, c.KVHeads*c.HeadDim, c.QKVBias),
		out:     linear(names.Out, c.Heads*c.HeadDim, c.Dim, c.OutBias),
		headDim: c.HeadDim,
	}
	if c.QKNorm {
		qNorm, kNorm := nn.NewRMSNorm(p.Sub(names.QNorm), c.HeadDim, c.Eps), nn.NewRMSNorm(p.Sub(names.KNorm), c.HeadDim, c.Eps)
		a.qNorm, a.kNorm = &qNorm, &kNorm
	}
	return a
}

// Project maps x [tokens, dim] to q [tokens, heads, headDim] and k, v [tokens, kvHeads, headDim], before RoPE.
func (a Attention) Project(x *graph.Value) (q, k, v *graph.Value) {
	heads := func(l nn.Linear) *graph.Value { return l.Forward(x).Reshape(x.Shape[0], -1, a.headDim) }
	q, k, v = heads(a.q), heads(a.k), heads(a.v)
	if a.qNorm != nil {
		q, k = a.qNorm.Forward(q), a.kNorm.Forward(k)
	}
	return q, k, v
}

// Output maps the operator's result to [tokens, dim], in float32.
func (a Attention) Output(heads *graph.Value) *graph.Value {
	return a.out.ForwardF32(heads.Reshape(heads.Shape[0], -1))
}

// An MLP is SwiGLU (Shazeer 2020), or squared ReLU with no gate (So et al. 2021).
type MLP struct {
	gate     *nn.Linear
	up, down nn.Linear
}

// NewMLP declares the weights.
func (c Config) NewMLP(p graph.Scope) MLP {
	m := MLP{up: nn.NewLinear(p.Sub("up_proj"), c.Dim, c.HiddenDim), down: nn.NewLinear(p.Sub("down_proj"), c.HiddenDim, c.Dim)}
	if c.Activation == "silu" {
		gate := nn.NewLinear(p.Sub("gate_proj"), c.Dim, c.HiddenDim)
		m.gate = &gate
	}
	return m
}

// Forward maps x [tokens, dim] to the same shape, in float32.
func (m MLP) Forward(x *graph.Value) *graph.Value {
	if m.gate == nil {
		return m.down.ForwardF32(m.up.Forward(x).Activate(graph.ReLU2))
	}
	return m.down.ForwardF32(m.gate.Forward(x).Activate(graph.SiLU).Mul(m.up.Forward(x)))
}

// layerGraph updates a prompt's hidden states.
func (c Config) layerGraph(precision tensor.DType, tokens int) *graph.Graph {
	g := graph.New(fmt.Sprint("llm.layer.", tokens), precision)
	g.Quantizable = true
	x := g.Input("hidden", tensor.F32, tokens, c.Dim)
	cos, sin := g.Input("cos", tensor.F32, tokens, c.HeadDim/2), g.Input("sin", tensor.F32, tokens, c.HeadDim/2)
	g.Update(x, c.newLayer(g.Scope()).forward(x, cos, sin))
	return g
}

func (c Config) finalGraph(precision tensor.DType, tokens int) *graph.Graph {
	g := graph.New(fmt.Sprint("llm.final.", tokens), precision)
	norm := nn.NewRMSNorm(g.Scope().Sub("norm"), c.Dim, c.Eps)
	g.Output(norm.Forward(g.Input("hidden", tensor.F32, tokens, c.Dim)))
	return g
}
