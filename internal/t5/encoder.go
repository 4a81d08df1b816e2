// Package t5 is the encoder half of the original T5 (Raffel et al. 2020),
// which turns a prompt's tokens into the text that the transformer attends to.
package t5

import (
	"context"
	"fmt"
	"math"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// An Encoder is T5EncoderModel in transformers.
type Encoder struct {
	Config
	Weights *nn.Weights
}

// Stream makes so many layers pass through the device at each use, and not stay on it.
func (e Encoder) Stream(layers int) error { return e.Weights.Stream(layers, e.Layers, blockPrefix) }

// Work returns that of encoding a prompt of so many tokens.
func (e Encoder) Work(tokens int) nn.Work {
	return nn.Work{}.Add(e.Layers, e.blockGraph(e.Weights.Precision, []int{e.Rows(tokens)}))
}

// Need returns the memory of the weights on a card. A prompt's own arrays are small beside them.
func (e Encoder) Need() nn.Need {
	layer := e.Weights.LayerBytes(e.Layers, blockPrefix, e.blockGraph(e.Weights.Precision, []int{1}))
	return nn.Need{Fixed: int64(e.Layers) * layer, Layers: e.Layers, Layer: layer}
}

// Encode returns each prompt's hidden states [tokens, dim], and calls tick after each layer.
//
// The reference pads prompts to 512 tokens, masks the padding, and zeroes its rows afterwards.
// Leaving it out gives the same states for a fraction of the work.
func (e Encoder) Encode(ctx context.Context, prompts [][]int, tick func()) ([]tensor.Tensor, error) {
	groups := [][][]int{prompts}
	if e.Weights.Device.FixedShapes() {
		groups = slices.Collect(slices.Chunk(prompts, 1))
	}
	s := nn.NewSession(e.Weights)
	defer s.Close()
	passes := make([]pass, len(groups))
	for i, group := range groups {
		var err error
		if passes[i], err = e.prepare(ctx, s, group); err != nil {
			return nil, err
		}
	}

	for i := 0; i < e.Layers && s.Err() == nil; i++ {
		for _, p := range passes {
			s.Run(ctx, p.block, blockPrefix(i), nil, append(p.biases, p.x)...)
		}
		tick()
	}

	var states []tensor.Tensor
	for _, p := range passes {
		all, err := s.Download(s.Call(ctx, p.final, "", p.x)[0])
		if err != nil {
			return nil, err
		}
		for _, rows := range p.rows {
			states = append(states, all.Slice(rows[0], rows[1]))
		}
	}
	return states, nil
}

// A pass takes some prompts through the layers together.
type pass struct {
	block, final nn.Module
	biases       []nn.Array
	x            nn.Array
	rows         [][2]int // of x, for each prompt
}

func (e Encoder) prepare(ctx context.Context, s *nn.Session, prompts [][]int) (p pass, err error) {
	positions, err := e.Weights.Source.Tensor(positionsName)
	if err != nil {
		return p, fmt.Errorf("%s: %w", positionsName, err)
	}
	var ids, lengths []int
	for _, prompt := range prompts {
		length := e.Rows(len(prompt))
		p.rows = append(p.rows, [2]int{len(ids), len(ids) + len(prompt)})
		p.biases = append(p.biases, s.UploadParts(tensor.Shape{e.Heads, length, length}, func(head int, bias []float32) {
			e.positionBias(bias, positions.Floats(), head, len(prompt), length)
		}))
		ids, lengths = slices.Concat(ids, prompt, make([]int, length-len(prompt))), append(lengths, length)
	}
	embedded, err := e.embed(ids)
	if err != nil {
		return p, err
	}
	p.x = s.Upload(embedded)
	p.block = s.Compile(ctx, e.blockGraph(e.Weights.Precision, lengths))
	p.final = s.Compile(ctx, e.finalGraph(e.Weights.Precision, len(ids)))
	return p, nil
}

// Rows returns the length at which the device takes a prompt of so many tokens.
func (e Encoder) Rows(tokens int) int {
	if e.Weights.Device.FixedShapes() {
		return nn.PaddedLength(tokens)
	}
	return tokens
}

// Graphs returns all that a device with fixed shapes may run, for prompts of up to so many tokens.
func (c Config) Graphs(precision tensor.DType, tokens int) (graphs []*graph.Graph) {
	for length := nn.PaddedLength(1); length <= nn.PaddedLength(tokens); length = nn.PaddedLength(length + 1) {
		graphs = append(graphs, c.blockGraph(precision, []int{length}), c.finalGraph(precision, length))
	}
	return graphs
}

// embed looks up each token's row.
func (e Encoder) embed(ids []int) (tensor.Tensor, error) {
	x := tensor.New(tensor.F32, len(ids), e.Dim)
	table, err := e.Weights.Source.Tensor(embeddingName)
	if err != nil {
		return x, fmt.Errorf("%s: %w", embeddingName, err)
	}
	for i, id := range ids {
		if id < 0 || id >= e.Vocabulary {
			return x, fmt.Errorf("token %d is outside the text encoder's vocabulary of %d", id, e.Vocabulary)
		}
		table.Slice(id, id+1).Decode(x.Slice(i, i+1).Floats())
	}
	return x, nil
}

// positionBias spreads one head of a table [buckets, heads] over bias [queries, keys], and masks the keys after the prompt's tokens.
func (c Config) positionBias(bias, table []float32, head, tokens, length int) {
	mask := slices.Repeat([]float32{-1e30}, length-tokens)
	byOffset := make([]float32, 2*length-1)
	for i := range byOffset {
		byOffset[i] = table[c.bucket(i-(length-1))*c.Heads+head]
	}
	for query := range length {
		copy(bias[query*length:][:tokens], byOffset[length-1-query:])
		copy(bias[query*length+tokens:], mask)
	}
}

// bucket classes a key's offset from its query. Each direction has half the buckets:
// half of those for exact distances, and the rest on a logarithmic scale.
func (c Config) bucket(offset int) int {
	half, distance, base := c.Buckets/2, -offset, 0
	if offset > 0 {
		distance, base = offset, half
	}
	exact := half / 2
	if distance < exact {
		return base + distance
	}
	// In float32, as in the reference: some distances fall right on a boundary.
	logRatio := float32(math.Log(float64(float32(distance) / float32(exact))))
	fraction := logRatio / float32(math.Log(float64(c.MaxDistance)/float64(exact)))
	return base + min(exact+int(fraction*float32(half-exact)), half-1)
}
