package dit

import (
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
)

const (
	normEps = 1e-6
	qkEps   = 1e-5 // diffusers' default for Attention, which its Cosmos model leaves alone
)

// A block is CosmosTransformerBlock in diffusers, but for its three adaLNs' layers: see [modulate].
type block struct {
	qkv, crossQ nn.Linear
	normK       nn.RMSNorm
	self, cross attention
	up, down    nn.Linear
}

func newBlock(p graph.Scope, c Config) block {
	return block{
		qkv:    nn.NewStackedLinear(p.Sub("attn1"), "to_qkv", []string{"to_q", "to_k", "to_v"}, c.dim(), c.dim()),
		normK:  nn.NewRMSNorm(p.Sub("attn1.norm_k"), c.HeadDim, qkEps),
		self:   newAttention(p.Sub("attn1"), c),
		crossQ: nn.NewLinear(p.Sub("attn2.to_q"), c.dim(), c.dim()),
		cross:  newAttention(p.Sub("attn2"), c),
		up:     nn.NewLinear(p.Sub("ff.net.0.proj"), c.dim(), c.hiddenDim()),
		down:   nn.NewLinear(p.Sub("ff.net.2"), c.hiddenDim(), c.dim()),
	}
}

// angles are RoPE's, as [tokens, head dim / 2].
type angles struct{ cos, sin *graph.Value }

// A textContext is a text as cross-attention sees it.
type textContext struct {
	keys, values *graph.Value // [rows, heads, head dim]
	bias         *graph.Value // [1, 1, rows], or nil
}

// conditioning is all that a block reads besides the tokens. Without rope a block leaves out its
// self-attention, and without text all that follows it, so that two passes can share the first part.
type conditioning struct {
	adaLN  []modulation // of self-attention, cross-attention and the MLP
	rope   *angles
	attend attendFunc // dense or sparse self-attention
	text   *textContext
}

// forward maps x [frames, patches, dim] to the same shape.
func (b block) forward(x *graph.Value, c conditioning) *graph.Value {
	if c.rope != nil {
		h := c.adaLN[0].normalize(x)
		qkv := b.qkv.Forward(h.Reshape(1, -1, x.Shape.Last())).Unstack()
		q := b.self.normQ.Forward(b.self.split(qkv[0])).RoPE(c.rope.cos, c.rope.sin)
		k := b.normK.Forward(b.self.split(qkv[1])).RoPE(c.rope.cos, c.rope.sin)
		x = c.adaLN[0].add(x, b.self.attend(q, k, b.self.split(qkv[2]), c.attend))
	}
	if c.text == nil {
		return x
	}

	// Unmasked on purpose: the text's padding takes softmax weight.
	h := c.adaLN[1].normalize(x)
	q := b.cross.normQ.Forward(b.cross.split(b.crossQ.Forward(h)))
	x = c.adaLN[1].add(x, b.cross.attend(q, c.text.keys, c.text.values, biased(c.text.bias)))

	h = c.adaLN[2].normalize(x)
	return c.adaLN[2].add(x, b.down.Forward(b.up.Forward(h).Activate(graph.GELU)))
}

// attention is what both uses of diffusers' Attention have in common.
type attention struct {
	normQ   nn.RMSNorm
	out     nn.Linear
	heads   int
	headDim int
}

func newAttention(p graph.Scope, c Config) attention {
	return attention{
		normQ: nn.NewRMSNorm(p.Sub("norm_q"), c.HeadDim, qkEps),
		out:   nn.NewLinear(p.Sub("to_out.0"), c.dim(), c.dim()),
		heads: c.Heads, headDim: c.HeadDim,
	}
}

// split returns x as [tokens, heads, head dim].
func (a attention) split(x *graph.Value) *graph.Value { return x.Reshape(-1, a.heads, a.headDim) }

// An attendFunc is one of the graph's operators of attention.
type attendFunc func(q, k, v *graph.Value, scale float32) *graph.Value

// biased returns dense attention. bias may be nil.
func biased(bias *graph.Value) attendFunc {
	return func(q, k, v *graph.Value, scale float32) *graph.Value { return q.Attention(k, v, bias, scale) }
}

// attend returns [tokens, dim].
func (a attention) attend(q, k, v *graph.Value, operator attendFunc) *graph.Value {
	scale := float32(1 / math.Sqrt(float64(a.headDim)))
	return a.out.Forward(operator(q, k, v, scale).Reshape(-1, a.heads*a.headDim))
}

// textKeyValues is the part of cross-attention that runs once a prompt.
func textKeyValues(p graph.Scope, c Config, text *graph.Value) (k, v *graph.Value) {
	project := func(layer string) *graph.Value {
		return nn.NewLinear(p.Sub(layer), c.TextDim, c.dim()).Forward(text).Reshape(-1, c.Heads, c.HeadDim)
	}
	return nn.NewRMSNorm(p.Sub("norm_k"), c.HeadDim, qkEps).Forward(project("to_k")), project("to_v")
}
