package t5

import (
	"fmt"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A block is T5Block in transformers.
type block struct {
	norm1, norm2 nn.RMSNorm
	q, k, v, o   nn.Linear
	wi, wo       nn.Linear
	heads        int
}

// newBlock keeps attention out of int8: its softmax is so sharp that rounding moves some tokens' states by a fifth.
func newBlock(p graph.Scope, c Config) block {
	first, second, inner := p.At("layer", 0), p.At("layer", 1), c.Heads*c.HeadDim
	attention, dense := first.Sub("SelfAttention"), second.Sub("DenseReluDense")
	return block{
		norm1: nn.NewRMSNorm(first.Sub("layer_norm"), c.Dim, c.Eps),
		q:     nn.NewLinear(attention.Sub("q"), c.Dim, inner).Exact(),
		k:     nn.NewLinear(attention.Sub("k"), c.Dim, inner).Exact(),
		v:     nn.NewLinear(attention.Sub("v"), c.Dim, inner).Exact(),
		o:     nn.NewLinear(attention.Sub("o"), inner, c.Dim).Exact(),
		norm2: nn.NewRMSNorm(second.Sub("layer_norm"), c.Dim, c.Eps),
		wi:    nn.NewLinear(dense.Sub("wi"), c.Dim, c.HiddenDim),
		wo:    nn.NewLinear(dense.Sub("wo"), c.HiddenDim, c.Dim),
		heads: c.Heads,
	}
}

// forward maps x [tokens, dim] to the same shape. x holds several prompts end to end, so that
// the weights are read once for all; each has its position bias [heads, length, length].
func (b block) forward(x *graph.Value, biases []*graph.Value) *graph.Value {
	x = x.Add(b.attend(b.norm1.Forward(x), biases))
	return x.Add(b.wo.ForwardF32(b.wi.Forward(b.norm2.Forward(x)).Activate(graph.ReLU)))
}

func (b block) attend(x *graph.Value, biases []*graph.Value) *graph.Value {
	tokens := x.Shape[0]
	project := func(l nn.Linear) *graph.Value { return l.Forward(x).Reshape(tokens, b.heads, -1) }
	q, k, v := project(b.q), project(b.k), project(b.v)

	var prompts []*graph.Value
	from := 0
	for _, bias := range biases {
		to := from + bias.Shape.Last()
		// Unscaled on purpose: T5 folds 1/sqrt(dim) into its initial weights.
		prompts = append(prompts, q.Slice(0, from, to).Attention(k.Slice(0, from, to), v.Slice(0, from, to), bias, 1))
		from = to
	}
	return b.o.ForwardF32(prompts[0].Concat(prompts[1:]...).Reshape(tokens, -1))
}

// blockGraph updates the hidden states of prompts of the given lengths.
func (c Config) blockGraph(precision tensor.DType, lengths []int) *graph.Graph {
	g, tokens := graph.New("t5.block", precision), 0
	var biases []*graph.Value
	for _, n := range lengths {
		biases = append(biases, g.Input("position_bias", tensor.F32, c.Heads, n, n))
		tokens += n
	}
	g.Name += fmt.Sprint(".", tokens)
	g.Batched, g.Quantizable = true, true
	x := g.Input("hidden", tensor.F32, tokens, c.Dim)
	g.Update(x, newBlock(g.Scope(), c).forward(x, biases))
	return g
}

func (c Config) finalGraph(precision tensor.DType, tokens int) *graph.Graph {
	g := graph.New(fmt.Sprint("t5.final.", tokens), precision)
	norm := nn.NewRMSNorm(g.Scope().Sub("encoder.final_layer_norm"), c.Dim, c.Eps)
	g.Output(norm.Forward(g.Input("hidden", tensor.F32, tokens, c.Dim)))
	return g
}
