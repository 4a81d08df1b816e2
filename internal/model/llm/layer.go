package llm

import (
	"fmt"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A layer is LlamaDecoderLayer in transformers, which Qwen's differ from only in biases and norms.
// It has two halves, around the attention operator, so that a cache can come between them.

var hubNames = AttentionNames{Q: "q_proj", K: "k_proj", V: "v_proj", Out: "o_proj", QNorm: "q_norm", KNorm: "k_norm"}

// beforeAttention maps x [tokens, dim] to the operator's operands.
func (c Config) beforeAttention(p graph.Scope, x, cos, sin *graph.Value) (q, k, v *graph.Value) {
	x = nn.NewRMSNorm(p.Sub("input_layernorm"), c.Dim, c.Eps).Forward(x)
	q, k, v = c.newProjections(p.Sub("self_attn"), hubNames).Project(x)
	return q.RoPE(cos, sin), k.RoPE(cos, sin), v
}

// afterAttention returns the layer's result for x, from the operator's.
func (c Config) afterAttention(p graph.Scope, x, heads *graph.Value) *graph.Value {
	x = x.Add(c.newOutput(p.Sub("self_attn"), hubNames).Output(heads))
	return x.Add(c.NewMLP(p.Sub("mlp")).Forward(nn.NewRMSNorm(p.Sub("post_attention_layernorm"), c.Dim, c.Eps).Forward(x)))
}

func (c Config) scale() float32 { return float32(1 / math.Sqrt(float64(c.HeadDim))) }

// AttentionNames are a checkpoint's names for the parts of an [Attention].
type AttentionNames struct{ Q, K, V, Out, QNorm, KNorm string }

// An Attention is the layers on either side of the operator. Positions and masks are left to its user.
type Attention struct {
	Scale float32 // of the scores
	projections
	output
}

// NewAttention declares the weights.
func (c Config) NewAttention(p graph.Scope, names AttentionNames) Attention {
	return Attention{c.scale(), c.newProjections(p, names), c.newOutput(p, names)}
}

type projections struct {
	q, k, v      nn.Linear
	qNorm, kNorm *nn.RMSNorm
	headDim      int
}

func (c Config) newProjections(p graph.Scope, names AttentionNames) projections {
	a := projections{
		q:       newLinear(p.Sub(names.Q), c.Dim, c.Heads*c.HeadDim, c.QKVBias),
		k:       newLinear(p.Sub(names.K), c.Dim, c.KVHeads*c.HeadDim, c.QKVBias),
		v:       newLinear(p.Sub(names.V), c.Dim, c.KVHeads*c.HeadDim, c.QKVBias),
		headDim: c.HeadDim,
	}
	if c.QKNorm {
		a.qNorm, a.kNorm = new(nn.NewRMSNorm(p.Sub(names.QNorm), c.HeadDim, c.Eps)), new(nn.NewRMSNorm(p.Sub(names.KNorm), c.HeadDim, c.Eps))
	}
	return a
}

type output struct{ out nn.Linear }

func (c Config) newOutput(p graph.Scope, names AttentionNames) output {
	return output{newLinear(p.Sub(names.Out), c.Heads*c.HeadDim, c.Dim, c.OutBias)}
}

func newLinear(p graph.Scope, in, out int, bias bool) nn.Linear {
	if bias {
		return nn.NewLinearWithBias(p, in, out)
	}
	return nn.NewLinear(p, in, out)
}

// Project maps x [tokens, dim] to q [tokens, heads, headDim] and k, v [tokens, kvHeads, headDim], before RoPE.
func (a projections) Project(x *graph.Value) (q, k, v *graph.Value) {
	heads := func(l nn.Linear) *graph.Value { return l.Forward(x).Reshape(x.Shape[0], -1, a.headDim) }
	q, k, v = heads(a.q), heads(a.k), heads(a.v)
	if a.qNorm != nil {
		q, k = a.qNorm.Forward(q), a.kNorm.Forward(k)
	}
	return q, k, v
}

// Output maps the operator's result to [tokens, dim], in float32.
func (a output) Output(heads *graph.Value) *graph.Value {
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
	q, k, v := c.beforeAttention(g.Scope(), x, cos, sin)
	g.Update(x, c.afterAttention(g.Scope(), x, q.CausalAttention(k, v, c.scale())))
	return g
}

func (c Config) finalGraph(precision tensor.DType, tokens int) *graph.Graph {
	g := graph.New(fmt.Sprint("llm.final.", tokens), precision)
	norm := nn.NewRMSNorm(g.Scope().Sub("norm"), c.Dim, c.Eps)
	g.Output(norm.Forward(g.Input("hidden", tensor.F32, tokens, c.Dim)))
	return g
}
