package vision

import (
	"image"
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

const normEps = 1e-6

// A builder makes the tower's graphs for pictures of so many patches.
type builder struct {
	Config
	precision tensor.DType
	tokens    int
}

// Graphs returns those for frames of a size: the embedding, a block with windows, a block without, and the merger.
func (c Config) Graphs(precision tensor.DType, size image.Point) [4]*graph.Graph {
	o := c.newOrder(size)
	b := builder{c, precision, len(o.patches)}
	return [4]*graph.Graph{b.embed(), b.block(o.groups), b.block(b.whole()), b.merger()}
}

// A windowGroup is consecutive windows of one size.
type windowGroup struct{ windows, tokens int }

// whole is the one window of a layer that attends to the whole picture.
func (b builder) whole() []windowGroup { return []windowGroup{{1, b.tokens}} }

func (b builder) embed() *graph.Graph {
	g := graph.New("vision.embed", b.precision)
	patches := g.Input("patches", tensor.F32, b.tokens, b.patchDim())
	g.Output(nn.NewLinear(g.Scope().Sub("patch_embed.proj"), b.patchDim(), b.Dim).ForwardF32(patches))
	return g
}

// block updates the tokens. Reference: Qwen2_5_VLVisionBlock in transformers.
func (b builder) block(groups []windowGroup) *graph.Graph {
	g := graph.New("vision.block", b.precision)
	in := g.Input("tokens", tensor.F32, b.tokens, b.Dim)
	cos, sin := g.Input("cos", tensor.F32, b.tokens, b.headDim()/2), g.Input("sin", tensor.F32, b.tokens, b.headDim()/2)
	norm := func(name string) nn.RMSNorm { return nn.NewRMSNorm(g.Scope().Sub(name), b.Dim, normEps) }
	linear := func(name string, in, out int) nn.Linear { return nn.NewLinearWithBias(g.Scope().Sub(name), in, out) }
	heads := func(x *graph.Value) *graph.Value { return x.Reshape(b.tokens, b.Heads, b.headDim()) }

	qkv := linear("attn.qkv", b.Dim, 3*b.Dim).Forward(norm("norm1").Forward(in)).Chunk(3)
	h := b.attend(heads(qkv[0]).RoPE(cos, sin), heads(qkv[1]).RoPE(cos, sin), heads(qkv[2]), groups)
	x := in.Add(linear("attn.proj", b.Dim, b.Dim).ForwardF32(h))

	h = norm("norm2").Forward(x)
	gate := linear("mlp.gate_proj", b.Dim, b.HiddenDim).Forward(h).Activate(graph.SiLU)
	h = gate.Mul(linear("mlp.up_proj", b.Dim, b.HiddenDim).Forward(h))
	g.Update(in, x.Add(linear("mlp.down_proj", b.HiddenDim, b.Dim).ForwardF32(h)))
	return g
}

// attend maps q, k and v [tokens, heads, head dim] to [tokens, dim], within each window.
// Windows of one size are as independent as heads are, so they pass as more heads and need no mask.
func (b builder) attend(q, k, v *graph.Value, groups []windowGroup) *graph.Value {
	scale, from := float32(1/math.Sqrt(float64(b.headDim()))), 0
	var parts []*graph.Value
	for _, w := range groups {
		to := from + w.windows*w.tokens
		asHeads := func(x *graph.Value) *graph.Value {
			return x.Slice(0, from, to).Reshape(w.windows, w.tokens, b.Dim).Transpose(0).Reshape(w.tokens, -1, b.headDim())
		}
		out := asHeads(q).Attention(asHeads(k), asHeads(v), nil, scale)
		parts = append(parts, out.Reshape(w.tokens, w.windows, b.Dim).Transpose(0).Reshape(-1, b.Dim))
		from = to
	}
	return parts[0].Concat(parts[1:]...)
}

// merger makes one feature of each cell's tokens. Reference: Qwen2_5_VLPatchMerger in transformers.
func (b builder) merger() *graph.Graph {
	g := graph.New("vision.merger", b.precision)
	p, width := g.Scope().Sub("merger"), b.Merge*b.Merge*b.Dim
	x := nn.NewRMSNorm(p.Sub("ln_q"), b.Dim, normEps).Forward(g.Input("tokens", tensor.F32, b.tokens, b.Dim)).Reshape(-1, width)
	x = nn.NewLinearWithBias(p.Sub("mlp.0"), width, width).Forward(x).Activate(graph.GELU)
	g.Output(nn.NewLinearWithBias(p.Sub("mlp.2"), width, b.OutDim).ForwardF32(x))
	return g
}
