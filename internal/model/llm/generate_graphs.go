package llm

import (
	"context"
	"fmt"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// cacheLength rounds a number of tokens up, so that few programs serve them all.
func cacheLength(tokens int) int {
	length := 64
	for length < tokens {
		length += min(length, 2048)
	}
	return length
}

// promptRows returns the length at which [Model.Generate] reads a prompt. No token sees the padding, and later ones overwrite its keys.
func (m Model) promptRows(tokens int) int {
	if m.Weights.Device.FixedShapes() {
		return cacheLength(tokens)
	}
	return tokens
}

// projectGraph is a layer's first half. Its keys and values go straight to their place in the cache.
func (c Config) projectGraph(precision tensor.DType, rows int) *graph.Graph {
	g := graph.New(fmt.Sprint("llm.project.", rows), precision)
	g.Quantizable, g.Decoding = true, rows == 1
	x := g.Input("hidden", tensor.F32, rows, c.Dim)
	g.Output(c.beforeAttention(g.Scope(), x, g.Input("cos", tensor.F32, rows, c.HeadDim/2), g.Input("sin", tensor.F32, rows, c.HeadDim/2)))
	return g
}

// attendGraph is a layer's second half: for one token and a cache of some length, or with no length, for a whole prompt.
func (c Config) attendGraph(precision tensor.DType, rows, cache int) *graph.Graph {
	g := graph.New(fmt.Sprint("llm.attend.", rows, ".", cache), precision)
	g.Quantizable, g.Decoding = true, rows == 1
	x, q := g.Input("hidden", tensor.F32, rows, c.Dim), g.Input("queries", precision, rows, c.Heads, c.HeadDim)
	k, v := g.Input("keys", precision, max(rows, cache), c.KVHeads, c.HeadDim), g.Input("values", precision, max(rows, cache), c.KVHeads, c.HeadDim)
	var heads *graph.Value
	if cache > 0 {
		heads = q.PaddedAttention(k, v, g.Input("count", tensor.F32, 1), c.scale())
	} else {
		heads = q.CausalAttention(k, v, c.scale())
	}
	g.Update(x, c.afterAttention(g.Scope(), x, heads))
	return g
}

func (c Config) sumGraph(precision tensor.DType, rows int) *graph.Graph {
	g := graph.New(fmt.Sprint("llm.sum.", rows), precision)
	x := g.Input("hidden", tensor.F32, rows, c.Dim)
	sum := x.Add(g.Input("features", tensor.F32, rows, c.Dim))
	g.Update(x, sum.Slice(0, 0, rows)) // a copy, since no operator may write over its own operand
	return g
}

// HeadName is that of the weight that turns a hidden state into logits.
const HeadName = "lm_head.weight"

func (c Config) headGraph(precision tensor.DType) *graph.Graph {
	g := graph.New("llm.head", precision)
	g.Quantizable, g.Decoding = true, true
	x := nn.NewRMSNorm(g.Scope().Sub("norm"), c.Dim, c.Eps).Forward(g.Input("hidden", tensor.F32, 1, c.Dim))
	g.Output(nn.NewLinear(g.Scope().Sub("lm_head"), c.Dim, c.Vocabulary).ForwardF32(x))
	return g
}

// GenerateLayout is [Config.Layout] with the head.
func (c Config) GenerateLayout() nn.Layout {
	layout := c.Layout()
	layout.Add("", c.headGraph(tensor.F32))
	return layout
}

// GenerateNeed returns the memory of writing up to so many tokens after a prompt.
func (m Model) GenerateNeed(ctx context.Context, tokens, most int) (nn.Need, error) {
	precision, rows := m.Weights.Precision, m.promptRows(tokens)
	project, attend, head := m.projectGraph(precision, rows), m.attendGraph(precision, rows, 0), m.headGraph(precision)
	step := m.attendGraph(precision, 1, cacheLength(tokens+most-1))
	scratch, err := m.Weights.Scratch(ctx, project, attend, step, head, m.sumGraph(precision, rows))

	need := m.Need()
	need.Fixed += m.Weights.Bytes("", head)
	if m.Weights.KeepsQuantized() {
		need.Fixed += nn.Widened(m.Weights.Quantization, []*graph.Graph{project, attend, head})
	}
	need.Sized = scratch + nn.Bytes(project.Inputs, attend.Inputs[:2], head.Outputs) + int64(m.cachedLayers(most))*nn.Bytes(step.Inputs[2:4])
	return need, err
}

// GenerateWork returns that of writing so many tokens after a prompt.
func (m Model) GenerateWork(tokens, written int) nn.Work {
	precision, rows := m.Weights.Precision, m.promptRows(tokens)
	return nn.Work{}.Add(m.Layers, m.projectGraph(precision, rows), m.attendGraph(precision, rows, 0)).
		Add(m.Layers*(written-1), m.projectGraph(precision, 1), m.attendGraph(precision, 1, tokens+written/2)).
		Add(written, m.headGraph(precision))
}
