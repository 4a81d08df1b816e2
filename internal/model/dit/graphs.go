package dit

import (
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A builder makes the transformer's graphs for one size of clip.
type builder struct {
	Config
	precision       tensor.DType
	frames, patches int
	rows, columns   int // of a frame's patches
}

// Graphs returns those that a device with fixed shapes runs, for a clip and texts of a length.
func (c Config) Graphs(precision tensor.DType, clip Clip, length int) []*graph.Graph {
	b := c.newBuilder(precision, clip)
	return slices.Concat([]*graph.Graph{b.embed(), b.text(length)}, b.blocks(length), []*graph.Graph{b.head()})
}

func (c Config) newBuilder(precision tensor.DType, clip Clip) builder {
	return builder{Config: c, precision: precision, frames: clip.Frames, patches: clip.patches(), rows: clip.Height / Patch, columns: clip.Width / Patch}
}

// blocks returns one of each kind, for a text that is not folded.
func (b builder) blocks(textRows int) (graphs []*graph.Graph) {
	for _, k := range b.distinctKinds() {
		graphs = append(graphs, b.block(k, textRows, false))
	}
	return graphs
}

// embed gives the tokens, then each block's modulation, and last the head's.
func (b builder) embed() *graph.Graph {
	g := graph.New("dit.embed", b.precision)
	patches := g.Input("patches", tensor.F32, b.frames, b.patches, b.patchDim())
	g.Output(nn.NewLinear(g.Scope().Sub("patch_embed.proj"), b.patchDim(), b.dim()).ForwardF32(patches))

	time := embedTime(g.Scope().Sub("time_embed"), b.Config, g.Input("sinusoids", tensor.F32, b.frames, b.dim()))
	var norms []string
	for i := range b.Layers {
		norms = append(norms, blockPrefix(i)+"norm1", blockPrefix(i)+"norm2", blockPrefix(i)+"norm3")
	}
	all := modulate(g.Scope(), b.Config, time, "transformer_blocks.norms", norms, blockParts)
	for _, block := range all.Reshape(b.Layers, blockNorms, b.frames, blockParts, b.dim()).Unstack() {
		g.Output(block.Transpose(1))
	}
	g.Output(modulate(g.Scope(), b.Config, time, "norm_out", []string{"norm_out"}, headParts).Transpose(1))
	return g
}

// embedded declares the first inputs of a block or of the head, which embed has made.
func (b builder) embedded(g *graph.Graph, norms, parts int) (x *graph.Value, adaLN []modulation) {
	x = g.Input("tokens", tensor.F32, b.frames, b.patches, b.dim())
	return x, modulations(g.Input("modulation", tensor.F32, norms, parts, b.frames, b.dim()))
}

// text gives one block's keys and values for a text of so many rows.
func (b builder) text(rows int) *graph.Graph {
	g := graph.New("dit.text", b.precision)
	g.Output(textKeyValues(g.Scope().Sub("attn2"), b.Config, g.Input("text", tensor.F32, rows, b.TextDim)))
	return g
}

func (b builder) startBlock(name string) (g *graph.Graph, x *graph.Value, adaLN []modulation) {
	g = graph.New(name, b.precision)
	g.Quantizable = true
	x, adaLN = b.embedded(g, blockNorms, blockParts)
	return g, x, adaLN
}

// block updates the tokens.
func (b builder) block(k kind, textRows int, folded bool) *graph.Graph {
	g, x, adaLN := b.startBlock("dit.block" + k.suffix())
	c := conditioning{adaLN: adaLN, rope: b.ropeInputs(g), attend: b.selfAttention(k), text: b.textInputs(g, textRows, folded)}
	g.Update(x, newBlock(g.Scope(), b.Config).forward(x, c))
	return g
}

// beforeText and fromText are the first block in two parts.
func (b builder) beforeText() *graph.Graph {
	g, x, adaLN := b.startBlock("dit.self")
	g.Output(newBlock(g.Scope(), b.Config).forward(x, conditioning{adaLN: adaLN, rope: b.ropeInputs(g), attend: b.selfAttention(b.kinds()[0])}))
	return g
}

func (b builder) fromText(textRows int) *graph.Graph {
	g, x, adaLN := b.startBlock("dit.cross")
	g.Output(newBlock(g.Scope(), b.Config).forward(x, conditioning{adaLN: adaLN, text: b.textInputs(g, textRows, true)}))
	return g
}

func (b builder) ropeInputs(g *graph.Graph) *angles {
	return &angles{
		cos: g.Input("cos", tensor.F32, b.frames*b.patches, b.HeadDim/2),
		sin: g.Input("sin", tensor.F32, b.frames*b.patches, b.HeadDim/2),
	}
}

// textInputs declares a text of so many rows. A folded one has a bias for them.
func (b builder) textInputs(g *graph.Graph, rows int, folded bool) *textContext {
	m := &textContext{
		keys:   g.Input("text_keys", b.precision, rows, b.Heads, b.HeadDim),
		values: g.Input("text_values", b.precision, rows, b.Heads, b.HeadDim),
	}
	if folded {
		m.bias = g.Input("text_bias", tensor.F32, 1, 1, rows)
	}
	return m
}

func (b builder) head() *graph.Graph {
	g := graph.New("dit.head", b.precision)
	x, adaLN := b.embedded(g, 1, headParts)
	g.Output(nn.NewLinear(g.Scope().Sub("proj_out"), b.dim(), Patch*Patch*b.OutChannels).ForwardF32(adaLN[0].normalize(x)))
	return g
}
