// Package t5 is the encoder half of the original T5 (Raffel et al. 2020),
// which turns a prompt's tokens into the text that the transformer attends to.
package t5

import (
	"context"
	"fmt"
	"math"
	"slices"

	"cosmos/internal/nn"
	"cosmos/internal/tensor"
)

// An Encoder is T5EncoderModel in transformers.
type Encoder struct {
	Config
	Weights *nn.Weights
	// Kept is the number of layers that stay on the device. The weights are
	// the largest of any network, and a pass uses each once, so it is mostly 0.
	Kept int
}

// Need returns the memory of the weights on a card. A prompt's own arrays are small beside them.
func (e Encoder) Need() nn.Need {
	layer := nn.Bytes(e.blockGraph(e.Weights.Precision, []int{1}).Params)
	return nn.Need{Fixed: int64(e.Layers) * layer, Layers: e.Layers, Layer: layer}
}

// Encode returns each prompt's hidden states [tokens, dim], and calls tick after each layer.
//
// The reference pads prompts to 512 tokens, masks the padding, and zeroes its rows afterwards.
// Leaving it out gives the same states for a fraction of the work.
func (e Encoder) Encode(ctx context.Context, prompts [][]int, tick func()) ([]tensor.Tensor, error) {
	embedded, err := e.embed(slices.Concat(prompts...))
	if err != nil {
		return nil, err
	}
	positions, err := e.Weights.Source.Tensor(positionsName)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", positionsName, err)
	}

	if err := e.Weights.Stream(e.Layers-e.Kept, e.Layers, blockPrefix); err != nil {
		return nil, err
	}
	s := nn.NewSession(e.Weights)
	defer s.Close()
	var lengths []int
	var biases []nn.Array
	for _, ids := range prompts {
		lengths = append(lengths, len(ids))
		biases = append(biases, s.Upload(e.positionBias(positions.Floats(), len(ids))))
	}
	x := s.Upload(embedded)
	block := s.Compile(ctx, e.blockGraph(e.Weights.Precision, lengths))
	for i := 0; i < e.Layers && s.Err() == nil; i++ {
		s.Run(ctx, block, blockPrefix(i), nil, append(biases, x)...)
		tick()
	}
	final := s.Compile(ctx, e.finalGraph(e.Weights.Precision, x.Shape[0]))
	all, err := s.Download(s.Call(ctx, final, "", x)[0])
	if err != nil {
		return nil, err
	}

	states, from := make([]tensor.Tensor, len(prompts)), 0
	for i, n := range lengths {
		states[i], from = all.Slice(from, from+n), from+n
	}
	return states, nil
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
		table.DType.Decode(x.Slice(i, i+1).Floats(), table.Slice(id, id+1).Data)
	}
	return x, nil
}

// positionBias spreads a table [buckets, heads] over [heads, queries, keys].
func (c Config) positionBias(table []float32, length int) tensor.Tensor {
	bias := tensor.New(tensor.F32, c.Heads, length, length)
	byOffset := make([]float32, 2*length-1)
	for head := range c.Heads {
		for i := range byOffset {
			byOffset[i] = table[c.bucket(i-(length-1))*c.Heads+head]
		}
		rows := bias.Slice(head, head+1).Floats()
		for query := range length {
			copy(rows[query*length:][:length], byOffset[length-1-query:])
		}
	}
	return bias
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
