package mot

import (
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A builder makes the transformer's graphs.
type builder struct {
	Config
	precision tensor.DType
	padded    bool // texts come at a few lengths only, for a device with fixed shapes
}

func (c Config) builder(w *nn.Weights) builder {
	return builder{Config: c, precision: w.Precision, padded: w.Device.FixedShapes()}
}

// The lengths of a padded text are the first of these, and the multiples of the second.
const shortText, textUnit = 512, 2048

// rows returns the length at which the device takes a text of so many tokens.
func (b builder) rows(tokens int) int {
	switch {
	case !b.padded:
		return tokens
	case tokens <= shortText:
		return shortText
	}
	return (tokens + textUnit - 1) / textUnit * textUnit
}

// TextGraphs returns all that a device with fixed shapes may run, for prompts of up to so many tokens.
func (c Config) TextGraphs(precision tensor.DType, tokens int) (graphs []*graph.Graph) {
	b := builder{Config: c, precision: precision, padded: true}
	for rows := b.rows(1); rows <= b.rows(tokens); rows = b.rows(rows + 1) {
		graphs = append(graphs, b.text(rows))
	}
	return graphs
}

// Graphs returns all that a device with fixed shapes may run for some sequences, after prompts of up to so many tokens.
func (c Config) Graphs(precision tensor.DType, tokens int, sequences ...Sequence) []*graph.Graph {
	b := builder{Config: c, precision: precision, padded: true}
	graphs := []*graph.Graph{b.time()}
	for i, s := range sequences {
		graphs = append(graphs, b.embed(s), b.head(s))
		if slices.ContainsFunc(sequences[:i], func(other Sequence) bool { return other.tokens() == s.tokens() }) {
			continue // the layers do not tell clean tokens from noisy ones
		}
		for rows := b.rows(1); rows <= b.rows(tokens); rows = b.rows(rows + 1) {
			graphs = append(graphs, b.generation(s, rows))
		}
	}
	return graphs
}

// time embeds the timestep. It is float32 in every precision, as in the references: bf16 cannot tell 1000 steps apart.
func (b builder) time() *graph.Graph {
	g := graph.New("mot.time", tensor.F32)
	p := g.Scope().Sub("time_embedder")
	h := nn.NewLinearWithBias(p.Sub("linear_1"), sinusoidDim, b.Dim).Forward(g.Input("sinusoids", tensor.F32, 1, sinusoidDim))
	g.Output(nn.NewLinearWithBias(p.Sub("linear_2"), b.Dim, b.Dim).Forward(h.Activate(graph.SiLU)).Reshape(b.Dim))
	return g
}

// embed makes the tokens. The timestep is added to the noisy ones, as a part of their bias. Nothing else depends on it.
func (b builder) embed(s Sequence) *graph.Graph {
	g := graph.New("mot.embed", b.precision)
	time, patches := g.Input("time", tensor.F32, b.Dim), g.Input("patches", tensor.F32, s.allPatches(), b.patchDim())
	weight, bias := g.Scope().Weight("proj_in.weight", b.Dim, b.patchDim()), g.Scope().Vector("proj_in.bias", b.Dim)

	var parts []*graph.Value
	if s.cleanPatches() > 0 {
		parts = append(parts, patches.Slice(0, 0, s.cleanPatches()).LinearF32(weight, bias))
	}
	if s.Clean < s.Frames {
		parts = append(parts, patches.Slice(0, s.cleanPatches(), s.allPatches()).LinearF32(weight, bias.Add(time)))
	}
	if s.Actions > 0 {
		actions := g.Input("actions", tensor.F32, s.Actions, b.ActionDim)
		weight, bias := b.actionIn().inputs(g)
		bias = bias.Add(g.Scope().Vector(modalityName, b.Dim))
		if s.noisyActions() {
			bias = bias.Add(time)
		}
		parts = append(parts, actions.LinearF32(weight, bias))
	}
	if len(parts) > 1 {
		parts[0] = parts[0].Concat(parts[1:]...)
	}
	g.Output(parts[0])
	return g
}

// head gives the velocities of the noisy patches and of the noisy actions, of whichever there are.
func (b builder) head(s Sequence) *graph.Graph {
	g := graph.New("mot.head", b.precision)
	h := nn.NewRMSNorm(g.Scope().Sub("norm_moe_gen"), b.Dim, b.Eps).Forward(g.Input("tokens", tensor.F32, s.tokens(), b.Dim))
	if s.Clean < s.Frames {
		g.Output(nn.NewLinearWithBias(g.Scope().Sub("proj_out"), b.Dim, b.patchDim()).ForwardF32(h.Slice(0, s.cleanPatches(), s.allPatches())))
	}
	if s.noisyActions() {
		g.Output(h.Slice(0, s.allPatches(), s.tokens()).LinearF32(b.actionOut().inputs(g)))
	}
	return g
}

// layer starts a tower's graph, whose first inputs are the tokens and their rotations.
func (b builder) layer(name string, t tower, tokens int) (g *graph.Graph, l layer, x *graph.Value) {
	g = graph.New(name, b.precision)
	g.Quantizable = true
	x = g.Input("tokens", tensor.F32, tokens, b.Dim)
	cos, sin := g.Input("cos", tensor.F32, tokens, b.HeadDim/2), g.Input("sin", tensor.F32, tokens, b.HeadDim/2)
	return g, layer{Config: b.Config, tower: t, scope: g.Scope(), cos: cos, sin: sin}, x
}

// text updates a text's tokens, and gives the keys and values that the generation tower sees.
func (b builder) text(rows int) *graph.Graph {
	g, l, x := b.layer("mot.text", b.textTower(), rows)
	g.Update(x, l.forward(x, func(q *graph.Value, own keyValues, bareKeys *graph.Value) *graph.Value {
		if b.PrefixKeyNorm {
			g.Output(l.rotate("k_norm_und_for_gen", bareKeys), own.v)
		} else {
			g.Output(own.k, own.v)
		}
		return b.attendCausally(q, own)
	}))
	return g
}

// generation updates a sequence's tokens, after a text of so many rows.
func (b builder) generation(s Sequence, textRows int) *graph.Graph {
	g, l, x := b.layer("mot.generation", generationTower, s.tokens())
	var text prefix
	text.k = g.Input("text_keys", b.precision, textRows, b.KVHeads, b.HeadDim)
	text.v = g.Input("text_values", b.precision, textRows, b.KVHeads, b.HeadDim)
	if b.padded {
		text.count = g.Input("keys", tensor.F32, 1)
	}
	g.Update(x, l.forward(x, func(q *graph.Value, own keyValues, _ *graph.Value) *graph.Value {
		if s.separateControls() {
			return b.attendPerControl(q, own, text, g.Input("shares", tensor.F32, s.Controls, b.Heads*b.HeadDim))
		}
		return b.attend(q, own, text)
	}))
	return g
}
