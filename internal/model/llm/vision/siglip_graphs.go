package vision

import (
	"fmt"
	"math"
	"regexp"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// siglipGraphs are a tower's for pictures of one size. Only Qwen3-VL runs deep.
type siglipGraphs struct{ embed, block, merger, deep *graph.Graph }

func (c SigLIPConfig) graphs(precision tensor.DType, patches int) siglipGraphs {
	start := func(name string, width int) (*graph.Graph, *graph.Value) {
		g := graph.New(fmt.Sprint("siglip.", name, ".", patches), precision)
		return g, g.Input("tokens", tensor.F32, patches, width)
	}
	embed, pixels := start("embed", c.patchDim())
	embed.Output(linear(embed.Scope(), c.names().patches, pixels, c.Dim).Add(embed.Input("positions", tensor.F32, patches, c.Dim)))

	block, x := start("block", c.Dim)
	block.Quantizable = true
	block.Update(x, c.block(block, x))

	merger, x := start("merger", c.Dim)
	merger.Output(c.merge(merger.Scope(), x))

	deep, x := start("deep", c.Dim)
	deep.Output(c.project(deep.Scope(), layerNorm(deep.Scope(), "norm", x.Reshape(-1, c.cellDim()), normEps)))
	return siglipGraphs{embed, block, merger, deep}
}

// block maps x [patches, dim] to the same shape.
func (c SigLIPConfig) block(g *graph.Graph, x *graph.Value) *graph.Value {
	p, n, patches := g.Scope(), c.names(), x.Shape[0]
	heads := func(x *graph.Value) *graph.Value { return x.Reshape(patches, c.Heads, c.headDim()) }
	narrow := func(name string, x *graph.Value, out int) *graph.Value {
		return nn.NewLinearWithBias(p.Sub(name), c.Dim, out).Forward(x)
	}

	var q, k, v *graph.Value
	if h := layerNorm(p, n.norm1, x, c.Eps); c.Kind == Qwen3 {
		cos, sin := g.Input("cos", tensor.F32, patches, c.headDim()/2), g.Input("sin", tensor.F32, patches, c.headDim()/2)
		qkv := narrow("attn.qkv", h, 3*c.Dim).Chunk(3)
		q, k, v = heads(qkv[0]).RoPE(cos, sin), heads(qkv[1]).RoPE(cos, sin), heads(qkv[2])
	} else {
		q, k, v = heads(narrow("self_attn.q_proj", h, c.Dim)), heads(narrow("self_attn.k_proj", h, c.Dim)), heads(narrow("self_attn.v_proj", h, c.Dim))
	}
	x = x.Add(linear(p, n.out, q.Attention(k, v, nil, float32(1/math.Sqrt(float64(c.headDim())))).Reshape(patches, c.Dim), c.Dim))

	activation := graph.GELU
	if c.Activation == geluTanh {
		activation = graph.GELUTanh
	}
	return x.Add(linear(p, n.down, narrow(n.up, layerNorm(p, n.norm2, x, c.Eps), c.HiddenDim).Activate(activation), c.Dim))
}

// merge makes one feature of each cell's tokens.
func (c SigLIPConfig) merge(p graph.Scope, x *graph.Value) *graph.Value {
	merger := p.Sub("merger")
	if c.Kind != Qwen3 {
		x, merger = layerNorm(p, "post_layernorm", x, c.Eps), p.Sub("projector")
	}
	if c.Kind == Idefics3 {
		return nn.NewLinear(p.Sub("connector.modality_projection.proj"), c.cellDim(), c.OutDim).ForwardF32(x.Reshape(-1, c.cellDim()))
	}
	return c.project(merger, layerNorm(merger, "norm", x, normEps).Reshape(-1, c.cellDim()))
}

func (c SigLIPConfig) project(p graph.Scope, cells *graph.Value) *graph.Value {
	return linear(p, "linear_fc2", linear(p, "linear_fc1", cells, c.MergerDim).Activate(graph.GELU), c.OutDim)
}

// linear has a bias, and gives float32.
func linear(p graph.Scope, name string, x *graph.Value, out int) *graph.Value {
	return nn.NewLinearWithBias(p.Sub(name), x.Shape.Last(), out).ForwardF32(x)
}

// layerNorm is torch.nn.LayerNorm for x [rows, dim], given [gainsLessOne].
func layerNorm(p graph.Scope, name string, x *graph.Value, eps float32) *graph.Value {
	dim := x.Shape.Last()
	gain, bias := p.Sub(name).Vector("weight", dim), p.Sub(name).Vector("bias", dim)
	return x.Reshape(1, -1, dim).LayerNormModulate(bias.Reshape(1, dim), gain.Reshape(1, dim), eps).Reshape(-1, dim)
}

// gainsLessOne gives each norm's gain as the scale that [graph.LayerNormModulate] adds to 1.
type gainsLessOne struct{ weights.Source }

var isGain = regexp.MustCompile(`norm\d?\.weight$`).MatchString

func (g gainsLessOne) Tensor(name string) (tensor.Tensor, error) {
	t, err := g.Source.Tensor(name)
	if err != nil || !isGain(name) {
		return t, err
	}
	scales := make([]float32, t.Shape.Len())
	t.Decode(scales)
	for i := range scales {
		scales[i]--
	}
	return tensor.Of(scales, t.Shape...), nil
}

// Adapt returns a checkpoint's tensors in the forms that [SigLIPConfig.Layout] lists and a [SigLIP] takes.
func Adapt(src weights.Source) weights.Source { return gainsLessOne{flatKernel{src}} }

// Layout lists the tower's tensors.
func (c SigLIPConfig) Layout() nn.Layout {
	layout, g := nn.Layout{c.names().positions: {c.Positions, c.Dim}}, c.graphs(tensor.F32, c.Merge*c.Merge)
	layout.Add("", g.embed)
	layout.Add("", g.merger)
	for i := range c.Layers {
		layout.Add(c.blockPrefix(i), g.block)
	}
	for i := range c.DeepStack {
		layout.Add(deepPrefix(i), g.deep)
	}
	return layout
}
