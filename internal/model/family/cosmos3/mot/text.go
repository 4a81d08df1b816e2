package mot

import (
	"context"

	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/llm"
)

const embeddingName = "embed_tokens.weight"

// A TextTower reads prompts. It is causal and sees no latent, so it runs once a prompt where the references run it in
// every pass.
type TextTower struct {
	Config
	Weights *nn.Weights
}

// Stream makes so many layers pass through the device at each use, and not stay on it.
func (t TextTower) Stream(layers int) error { return t.Weights.Stream(layers, t.Layers, layerPrefix) }

// Rows returns the length at which the device takes a prompt of so many tokens.
func (t TextTower) Rows(tokens int) int { return t.builder(t.Weights).rows(tokens) }

// Need returns the memory that a prompt of so many tokens takes on a card.
func (t TextTower) Need(ctx context.Context, tokens int) (nn.Need, error) {
	g := t.builder(t.Weights).text(t.Rows(tokens))
	scratch, err := t.Weights.Scratch(ctx, g)
	layer := t.Weights.LayerBytes(t.Layers, layerPrefix, g)
	return nn.Need{Fixed: int64(t.Layers) * layer, Sized: nn.Bytes(g.Inputs, g.Outputs) + scratch, Layers: t.Layers, Layer: layer}, err
}

// Work returns that of reading a prompt of so many tokens.
func (t TextTower) Work(tokens int) nn.Work {
	return nn.Work{}.Add(t.Layers, t.builder(t.Weights).text(t.Rows(tokens)))
}

// A textRun is one prompt on its way through the tower.
type textRun struct {
	layer   nn.Module
	in, out []nn.Array
}

// Encode returns each prompt's prefix: all that the generation tower sees of it. A prefix is every layer's
// keys and then its values, as [2 · layers, tokens, key heads, head dim] in the weights' precision.
// Encode calls tick after each layer.
func (t TextTower) Encode(ctx context.Context, prompts [][]int, tick func()) ([]tensor.Tensor, error) {
	s := nn.NewSession(t.Weights)
	defer s.Close()
	runs, prefixes := make([]textRun, len(prompts)), make([]tensor.Tensor, len(prompts))
	for i, ids := range prompts {
		var err error
		if runs[i], err = t.prepare(ctx, s, ids); err != nil {
			return nil, err
		}
		prefixes[i] = tensor.New(t.Weights.Precision, 2*t.Layers, len(ids), t.KVHeads, t.HeadDim)
	}

	for layer := range t.Layers {
		for i, r := range runs {
			s.Run(ctx, r.layer, layerPrefix(layer), r.out, r.in...)
			for j, out := range r.out {
				if err := s.Read(prefixes[i].Slice(2*layer+j, 2*layer+j+1), out); err != nil {
					return nil, err
				}
			}
		}
		t.Weights.Evict(layerPrefix(layer), runs[0].layer.Graph)
		tick()
	}
	return prefixes, nil
}

// prepare puts any padding last, where causal attention hides it from the prompt.
func (t TextTower) prepare(ctx context.Context, s *nn.Session, ids []int) (textRun, error) {
	b := t.builder(t.Weights)
	rows := b.rows(len(ids))
	x, err := llm.Embed(t.Weights.Source, embeddingName, ids, rows)
	if err != nil {
		return textRun{}, err
	}
	cos, sin := t.rope(textPositions(rows))
	layer := s.Compile(ctx, b.text(rows))
	return textRun{layer, []nn.Array{s.Upload(x), s.Upload(cos), s.Upload(sin)}, s.Zeros(layer.Graph.Outputs...)}, nil
}
