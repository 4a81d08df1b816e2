// Package llm is a decoder-only language model, such as Llama or Qwen. As a text encoder it
// gives a prompt's hidden states, and never reads lm_head. [Model.Generate] writes with it.
package llm

import (
	"context"
	"errors"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A Model is LlamaModel, Qwen2Model, Qwen2_5_VLTextModel or Qwen3Model in transformers.
type Model struct {
	Config
	Weights *nn.Weights
	// Kept is the number of layers that stay on the device. The others pass through it one at a time.
	Kept int
}

// Need returns the memory of the weights on a card. A prompt's own arrays are small beside them.
func (m Model) Need() nn.Need {
	layer := m.Weights.LayerBytes(m.Layers, layerPrefix, m.layerGraph(m.Weights.Precision, 1))
	return nn.Need{Fixed: int64(m.Layers) * layer, Layers: m.Layers, Layer: layer}
}

// Work returns that of encoding one prompt.
func (m Model) Work(tokens int) nn.Work {
	return nn.Work{}.Add(m.Layers, m.layerGraph(m.Weights.Precision, m.Rows(tokens)))
}

// Encode returns each prompt's last hidden states [tokens, dim], which are normalised. It calls tick after each layer.
func (m Model) Encode(ctx context.Context, prompts [][]int, tick func()) ([]tensor.Tensor, error) {
	last := make([]tensor.Tensor, len(prompts))
	err := m.run(ctx, prompts, m.Layers-1, tick, func(_, prompt int, states tensor.Tensor) error {
		last[prompt] = states
		return nil
	})
	return last, err
}

// A Visitor is given the float32 states [tokens, dim] that a layer made of a prompt, and may keep them.
type Visitor func(layer, prompt int, states tensor.Tensor) error

// EachLayer is Encode for all the layers' states, which are transformers' hidden_states[1:]: only the last are normalised.
// Every prompt is visited for one layer before any is for the next.
func (m Model) EachLayer(ctx context.Context, prompts [][]int, tick func(), visit Visitor) error {
	return m.run(ctx, prompts, 0, tick, visit)
}

func (m Model) run(ctx context.Context, prompts [][]int, firstVisited int, tick func(), visit Visitor) error {
	if err := m.Weights.Stream(m.Layers-m.Kept, m.Layers, layerPrefix); err != nil {
		return err
	}
	s := nn.NewSession(m.Weights)
	defer s.Close()
	programs, hidden := map[int]programs{}, make([]nn.Array, len(prompts))
	for i, ids := range prompts {
		if len(ids) == 0 {
			return errors.New("a language model cannot encode a prompt of no tokens")
		}
		rows := m.Rows(len(ids))
		embedded, err := Embed(m.Weights.Source, EmbeddingName, ids, rows)
		if err != nil {
			return err
		}
		hidden[i] = s.Upload(embedded)
		if _, ok := programs[rows]; !ok {
			programs[rows] = m.compile(ctx, s, rows)
		}
	}

	for layer := 0; layer < m.Layers && s.Err() == nil; layer++ {
		for i, x := range hidden {
			p := programs[x.Shape[0]]
			s.Run(ctx, p.layer, layerPrefix(layer), nil, x, p.cos, p.sin)
			if layer < firstVisited {
				continue
			}
			if layer == m.Layers-1 {
				s.Run(ctx, p.final, "", p.normalised, x)
				x = p.normalised[0]
			}
			states, err := s.Download(x)
			if err != nil {
				return err
			}
			if err := visit(layer, i, states.Slice(0, len(prompts[i]))); err != nil {
				return err
			}
		}
		tick()
	}
	return s.Err()
}

// programs serve all the prompts of one number of rows.
type programs struct {
	layer, final nn.Module
	cos, sin     nn.Array
	normalised   []nn.Array
}

func (m Model) compile(ctx context.Context, s *nn.Session, rows int) programs {
	cos, sin := RoPE(rows, m.HeadDim, m.Theta, InOrder)
	final := m.finalGraph(m.Weights.Precision, rows)
	return programs{
		layer: s.Compile(ctx, m.layerGraph(m.Weights.Precision, rows)), final: s.Compile(ctx, final),
		cos: s.Upload(cos), sin: s.Upload(sin), normalised: s.Zeros(final.Outputs...),
	}
}

// Rows returns the length at which the device takes a prompt of so many tokens.
// Padding needs no mask, since no token sees those that follow it.
func (m Model) Rows(tokens int) int {
	if m.Weights.Device.FixedShapes() {
		return nn.PaddedLength(tokens)
	}
	return tokens
}

// Graphs returns all that a device with fixed shapes may run, for prompts of fewest to most tokens.
func (c Config) Graphs(precision tensor.DType, fewest, most int) (graphs []*graph.Graph) {
	for rows := nn.PaddedLength(fewest); rows <= nn.PaddedLength(most); rows = nn.PaddedLength(rows + 1) {
		graphs = append(graphs, c.layerGraph(precision, rows), c.finalGraph(precision, rows))
	}
	return graphs
}
