package dit

import (
	"cosmos/internal/graph"
	"cosmos/internal/nn"
	"cosmos/internal/tensor"
)

// A builder makes the transformer's four graphs for one size of clip. embed's outputs,
// the tokens and the time embedding, are the first inputs of block and of head.
type builder struct {
	Config
	precision       tensor.DType
	frames, patches int
}

// Graphs returns those that a device with fixed shapes runs, for a clip and texts of a length.
func (c Config) Graphs(precision tensor.DType, clip Clip, length int) []*graph.Graph {
	b := builder{c, precision, clip.Frames, clip.patches()}
	return []*graph.Graph{b.embed(), b.text(length), b.block(length, false), b.head()}
}

func (b builder) embed() *graph.Graph {
	g := graph.New("dit.embed", b.precision)
	patches := g.Input("patches", tensor.F32, b.frames, b.patches, b.patchDim())
	time := embedTime(g.Scope().Sub("time_embed"), b.Config, g.Input("sinusoids", tensor.F32, b.frames, b.dim()))
	x := nn.NewLinear(g.Scope().Sub("patch_embed.proj"), b.patchDim(), b.dim()).ForwardF32(patches)
	g.Output(x, time.activated, time.shared)
	return g
}

func (b builder) embedded(g *graph.Graph) (x *graph.Value, time timeEmbedding) {
	return g.Input("tokens", tensor.F32, b.frames, b.patches, b.dim()), timeEmbedding{
		activated: g.Input("time", b.precision, b.frames, b.dim()),
		shared:    g.Input("modulation", tensor.F32, b.frames, 3*b.dim()),
	}
}

// text gives one block's keys and values for a text of so many rows.
func (b builder) text(rows int) *graph.Graph {
	g := graph.New("dit.text", b.precision)
	g.Output(newKeyValues(g.Scope().Sub("attn2"), b.Config, b.TextDim).forward(g.Input("text", tensor.F32, rows, b.TextDim)))
	return g
}

// block updates the tokens. A folded text has a bias for its rows.
func (b builder) block(textRows int, folded bool) *graph.Graph {
	g := graph.New("dit.block", b.precision)
	x, time := b.embedded(g)
	c := conditioning{
		time:       time,
		cos:        g.Input("cos", tensor.F32, b.frames*b.patches, b.HeadDim/2),
		sin:        g.Input("sin", tensor.F32, b.frames*b.patches, b.HeadDim/2),
		textKeys:   g.Input("text_keys", b.precision, textRows, b.Heads, b.HeadDim),
		textValues: g.Input("text_values", b.precision, textRows, b.Heads, b.HeadDim),
	}
	if folded {
		c.textBias = g.Input("text_bias", tensor.F32, 1, 1, textRows)
	}
	g.Update(x, newBlock(g.Scope(), b.Config).forward(x, c))
	return g
}

func (b builder) head() *graph.Graph {
	g := graph.New("dit.head", b.precision)
	h, _ := newAdaLN(g.Scope().Sub("norm_out"), b.Config, 2).forward(b.embedded(g))
	g.Output(nn.NewLinear(g.Scope().Sub("proj_out"), b.dim(), Patch*Patch*b.OutChannels).ForwardF32(h))
	return g
}
