package dit

import (
	"math"

	"cosmos/internal/graph"
	"cosmos/internal/nn"
)

const (
	normEps = 1e-6
	qkEps   = 1e-5 // diffusers' default for Attention, which its Cosmos model leaves alone
)

// A block is CosmosTransformerBlock in diffusers.
type block struct {
	norm1, norm2, norm3 adaLN
	self, cross         attention
	selfKeys            keyValues
	up, down            nn.Linear
}

// newBlock may round the layers that see every token to 8 bits.
func newBlock(p graph.Scope, c Config, quantize bool) block {
	return block{
		norm1:    newAdaLN(p.Sub("norm1"), c, 3),
		self:     newAttention(p.Sub("attn1"), c, quantize),
		selfKeys: newKeyValues(p.Sub("attn1"), c, c.dim(), quantize),
		norm2:    newAdaLN(p.Sub("norm2"), c, 3),
		cross:    newAttention(p.Sub("attn2"), c, quantize),
		norm3:    newAdaLN(p.Sub("norm3"), c, 3),
		up:       nn.NewLinear(p.Sub("ff.net.0.proj"), c.dim(), c.hiddenDim()).Int8(quantize),
		down:     nn.NewLinear(p.Sub("ff.net.2"), c.hiddenDim(), c.dim()).Int8(quantize),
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
	time   timeEmbedding
	rope   *angles
	attend attendFunc // dense or sparse self-attention
	text   *textContext
}

// forward maps x [frames, patches, dim] to the same shape.
func (b block) forward(x *graph.Value, c conditioning) *graph.Value {
	if c.rope != nil {
		h, gate := b.norm1.forward(x, c.time)
		k, v := b.selfKeys.forward(h)
		q := b.self.queries(h).RoPE(c.rope.cos, c.rope.sin)
		x = x.AddGated(gate, b.self.attend(q, k.RoPE(c.rope.cos, c.rope.sin), v, c.attend).Reshape(x.Shape...))
	}
	if c.text == nil {
		return x
	}

	// Unmasked on purpose: the text's padding takes softmax weight.
	h, gate := b.norm2.forward(x, c.time)
	x = x.AddGated(gate, b.cross.attend(b.cross.queries(h), c.text.keys, c.text.values, biased(c.text.bias)).Reshape(x.Shape...))

	h, gate = b.norm3.forward(x, c.time)
	return x.AddGated(gate, b.down.Forward(b.up.Forward(h).Activate(graph.GELU)))
}

// attention is the half of diffusers' Attention that works on the queries.
type attention struct {
	q, out  nn.Linear
	norm    nn.RMSNorm
	heads   int
	headDim int
}

func newAttention(p graph.Scope, c Config, quantize bool) attention {
	return attention{
		q:     nn.NewLinear(p.Sub("to_q"), c.dim(), c.dim()).Int8(quantize),
		norm:  nn.NewRMSNorm(p.Sub("norm_q"), c.HeadDim, qkEps),
		out:   nn.NewLinear(p.Sub("to_out.0"), c.dim(), c.dim()).Int8(quantize),
		heads: c.Heads, headDim: c.HeadDim,
	}
}

func (a attention) queries(x *graph.Value) *graph.Value {
	return a.norm.Forward(a.q.Forward(x).Reshape(-1, a.heads, a.headDim))
}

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

// keyValues is the other half. It stands apart because, for the text, it runs once a prompt.
type keyValues struct {
	k, v    nn.Linear
	norm    nn.RMSNorm
	heads   int
	headDim int
}

func newKeyValues(p graph.Scope, c Config, in int, quantize bool) keyValues {
	return keyValues{
		k:     nn.NewLinear(p.Sub("to_k"), in, c.dim()).Int8(quantize),
		norm:  nn.NewRMSNorm(p.Sub("norm_k"), c.HeadDim, qkEps),
		v:     nn.NewLinear(p.Sub("to_v"), in, c.dim()).Int8(quantize),
		heads: c.Heads, headDim: c.HeadDim,
	}
}

func (p keyValues) forward(x *graph.Value) (k, v *graph.Value) {
	k = p.norm.Forward(p.k.Forward(x).Reshape(-1, p.heads, p.headDim))
	return k, p.v.Forward(x).Reshape(-1, p.heads, p.headDim)
}

// A timeEmbedding has one row a frame, where the reference repeats that row for every token.
type timeEmbedding struct {
	activated *graph.Value // [frames, dim], the input of every adaLN
	shared    *graph.Value // [frames, 3·dim], added to every adaLN's output
}

// embedTime is CosmosEmbedding in diffusers, from the sinusoids [frames, dim] on.
func embedTime(p graph.Scope, c Config, sinusoids *graph.Value) timeEmbedding {
	first := nn.NewLinear(p.Sub("t_embedder.linear_1"), c.dim(), c.dim())
	second := nn.NewLinear(p.Sub("t_embedder.linear_2"), c.dim(), 3*c.dim())
	norm := nn.NewRMSNorm(p.Sub("norm"), c.dim(), normEps)
	return timeEmbedding{
		activated: norm.Forward(sinusoids).Activate(graph.SiLU),
		shared:    second.ForwardF32(first.ForwardF32(sinusoids).Activate(graph.SiLU)),
	}
}

// An adaLN is a layer norm that the timestep modulates: CosmosAdaLayerNormZero in diffusers
// with three parts (shift, scale, gate), and CosmosAdaLayerNorm with the first two.
type adaLN struct {
	down, up nn.Linear
	parts    int
}

func newAdaLN(p graph.Scope, c Config, parts int) adaLN {
	return adaLN{
		down:  nn.NewLinear(p.Sub("linear_1"), c.dim(), c.AdaLNRank),
		up:    nn.NewLinear(p.Sub("linear_2"), c.AdaLNRank, parts*c.dim()),
		parts: parts,
	}
}

func (n adaLN) forward(x *graph.Value, t timeEmbedding) (h, gate *graph.Value) {
	own := n.up.ForwardF32(n.down.Forward(t.activated))
	parts := own.Add(t.shared.Slice(1, 0, own.Shape.Last())).Chunk(n.parts)
	shift, scale := parts[0], parts[1]
	if n.parts > 2 {
		gate = parts[2]
	}
	return x.LayerNormModulate(shift, scale, normEps), gate
}
