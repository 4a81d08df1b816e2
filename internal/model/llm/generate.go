package llm

import (
	"context"
	"slices"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A Prompt is what a model goes on from.
type Prompt struct {
	Tokens []int
	Spans  []Span // in order
}

// A Span is a run of a prompt's tokens that stand for a picture, row by row.
type Span struct {
	At, Rows, Columns int
	// Features are [rows · columns, dim]. The first take the place of the tokens' embeddings. Each
	// of the others is added after one of the first layers (DeepStack, Meng et al. 2024).
	Features []tensor.Tensor
}

// A Chooser is given the logits of the next token, which it may change. It returns that token, and whether to go on.
type Chooser func(logits []float32) (token int, more bool, err error)

// Generate writes up to so many tokens. It reads the prompt in one pass, and keeps every token's keys and values on the device.
func (m Model) Generate(ctx context.Context, p Prompt, most int, choose Chooser) error {
	if err := m.Weights.Stream(m.Layers-m.Kept, m.Layers, layerPrefix); err != nil {
		return err
	}
	d := m.newDecoder(ctx, len(p.Tokens), most)
	defer d.Close()
	positions := m.positions(p)
	last, err := d.prefill(ctx, p, positions)
	if err != nil {
		return err
	}

	logits, position := tensor.New(tensor.F32, 1, m.Vocabulary), slices.Max(positions[len(positions)-1][:])
	for written := 1; ; written++ {
		d.Run(ctx, d.head, "", d.logits, last)
		if err := d.Read(logits, d.logits[0]); err != nil {
			return err
		}
		token, more, err := choose(logits.Floats())
		if err != nil || !more || written == most {
			return err
		}
		if last, err = d.decode(ctx, token, len(p.Tokens)+written, position+written); err != nil {
			return err
		}
	}
}

// positions returns each token's time, row and column. A text's token has one number for all
// three, and follows the largest before it. Reference: get_rope_index of Qwen3VLModel in transformers.
func (c Config) positions(p Prompt) (positions [][3]int) {
	next := 0
	textUpTo := func(end int) {
		for ; len(positions) < end; next++ {
			positions = append(positions, [3]int{next, next, next})
		}
	}
	for i := 0; c.multimodal() && i < len(p.Spans); i++ {
		span := p.Spans[i]
		textUpTo(span.At)
		for cell := range span.Rows * span.Columns {
			positions = append(positions, [3]int{next, next + cell/span.Columns, next + cell%span.Columns})
		}
		next += max(span.Rows, span.Columns)
	}
	textUpTo(len(p.Tokens))
	return positions
}

// tables returns RoPE's for so many rows, of which the first have these positions.
func (c Config) tables(rows int, positions [][3]int) (cos, sin tensor.Tensor) {
	return RoPE(rows, c.HeadDim, c.Theta, func(row, pair int) float32 {
		axis := pair % 3
		if pair >= 3*c.Sections[axis] {
			axis = 0
		}
		return float32(positions[min(row, len(positions)-1)][axis])
	})
}

// A decoder is the session of one answer.
type decoder struct {
	*nn.Session
	model        Model
	keys, values []nn.Array // of each layer: [tokens, kvHeads, headDim]
	count        nn.Array   // of those that the last token sees

	project, head nn.Module         // for one token
	attend        map[int]nn.Module // by the number of keys
	token         []nn.Array        // its hidden state, and its cos and sin
	query, logits []nn.Array
}

func (m Model) newDecoder(ctx context.Context, tokens, most int) *decoder {
	precision := m.Weights.Precision
	project, head, attend := m.projectGraph(precision, 1), m.headGraph(precision), m.attendGraph(precision, 1, cacheLength(tokens+most-1))
	d := &decoder{Session: nn.NewSession(m.Weights), model: m, attend: map[int]nn.Module{}}
	d.project, d.head = d.Compile(ctx, project), d.Compile(ctx, head)
	d.token, d.query, d.logits, d.count = d.Zeros(project.Inputs...), d.Zeros(project.Outputs[0]), d.Zeros(head.Outputs...), d.Zeros(attend.Inputs[4])[0]
	var cache []nn.Array
	for layer := range m.Layers {
		if layer < m.cachedLayers(most) {
			cache = d.Zeros(attend.Inputs[2:4]...)
		}
		d.keys, d.values = append(d.keys, cache[0]), append(d.values, cache[1])
	}
	return d
}

// cachedLayers counts those that have a cache of their own. For one token they take turns.
func (c Config) cachedLayers(most int) int {
	if most == 1 {
		return 1
	}
	return c.Layers
}

// prefill reads the prompt, and returns the last token's hidden state.
func (d *decoder) prefill(ctx context.Context, p Prompt, positions [][3]int) (nn.Array, error) {
	m, tokens := d.model, len(p.Tokens)
	rows := m.promptRows(tokens)
	embedded, err := Embed(m.Weights.Source, EmbeddingName, p.Tokens, rows)
	if err != nil {
		return nn.Array{}, err
	}
	cos, sin := m.tables(rows, positions)
	in := []nn.Array{d.Upload(p.withFeatures(embedded, 0)), d.Upload(cos), d.Upload(sin)}
	project, attend := d.Compile(ctx, m.projectGraph(m.Weights.Precision, rows)), d.Compile(ctx, m.attendGraph(m.Weights.Precision, rows, 0))
	x, queries := in[0], d.Zeros(project.Graph.Outputs[0])[0]
	deepen := d.deepStack(ctx, p, x)

	last := x.Rows(tokens-1, tokens)
	for layer := range m.Layers {
		keys, values := d.keys[layer].Rows(0, rows), d.values[layer].Rows(0, rows)
		d.Run(ctx, project, layerPrefix(layer), []nn.Array{queries, keys, values}, in...)
		if layer == m.Layers-1 { // whose other results nothing reads
			d.setCount(tokens)
			d.attendToCache(ctx, layer, last, queries.Rows(tokens-1, tokens), tokens)
			break
		}
		d.Run(ctx, attend, layerPrefix(layer), nil, x, queries, keys, values)
		deepen(layer)
	}
	return last, d.Err()
}

// deepStack returns the function that adds to x the features that follow a layer, if there are any.
func (d *decoder) deepStack(ctx context.Context, p Prompt, x nn.Array) func(layer int) {
	if len(p.Spans) == 0 || len(p.Spans[0].Features) == 1 {
		return func(int) {}
	}
	sum := d.Compile(ctx, d.model.sumGraph(d.model.Weights.Precision, x.Shape[0]))
	features, onHost := d.Zeros(sum.Graph.Inputs[1])[0], tensor.New(tensor.F32, x.Shape...)
	return func(layer int) {
		if layer+1 < len(p.Spans[0].Features) {
			d.Write(features, p.withFeatures(onHost, layer+1))
			d.Run(ctx, sum, "", nil, x, features)
		}
	}
}

// withFeatures sets the rows of x that belong to spans to their i-th features, and returns x.
func (p Prompt) withFeatures(x tensor.Tensor, i int) tensor.Tensor {
	for _, span := range p.Spans {
		copy(x.Floats()[span.At*x.Shape.Last():], span.Features[i].Floats())
	}
	return x
}

// decode reads one more token, which makes so many in all, and returns its hidden state.
func (d *decoder) decode(ctx context.Context, token, tokens, position int) (nn.Array, error) {
	embedded, err := Embed(d.model.Weights.Source, EmbeddingName, []int{token}, 1)
	if err != nil {
		return nn.Array{}, err
	}
	cos, sin := d.model.tables(1, [][3]int{{position, position, position}})
	for i, t := range []tensor.Tensor{embedded, cos, sin} {
		d.Write(d.token[i], t)
	}
	d.setCount(tokens)
	for layer := range d.model.Layers {
		out := []nn.Array{d.query[0], d.keys[layer].Rows(tokens-1, tokens), d.values[layer].Rows(tokens-1, tokens)}
		d.Run(ctx, d.project, layerPrefix(layer), out, d.token...)
		d.attendToCache(ctx, layer, d.token[0], d.query[0], tokens)
	}
	return d.token[0], d.Err()
}

func (d *decoder) setCount(tokens int) { d.Write(d.count, tensor.Of([]float32{float32(tokens)}, 1)) }

// attendToCache does a layer's second half for the last of so many tokens.
func (d *decoder) attendToCache(ctx context.Context, layer int, x, query nn.Array, tokens int) {
	keys := cacheLength(tokens)
	if _, ok := d.attend[keys]; !ok {
		d.attend[keys] = d.Compile(ctx, d.model.attendGraph(d.model.Weights.Precision, 1, keys))
	}
	d.Run(ctx, d.attend[keys], layerPrefix(layer), nil, x, query, d.keys[layer].Rows(0, keys), d.values[layer].Rows(0, keys), d.count)
}
