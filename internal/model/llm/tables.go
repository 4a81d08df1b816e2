package llm

import (
	"fmt"
	"math"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/mapped"
)

// Embed returns [rows, dim] in float32: each token's row of the named table, and then zeros. It reads no other row.
func Embed(src weights.Source, name string, ids []int, rows int) (x tensor.Tensor, err error) {
	defer mapped.Guard(&err)()
	table, err := src.Tensor(name)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("%s: %w", name, err)
	}
	x = tensor.New(tensor.F32, rows, table.Shape.Last())
	for i, id := range ids {
		if id < 0 || id >= table.Shape[0] {
			return x, fmt.Errorf("token %d is outside the text encoder's vocabulary of %d", id, table.Shape[0])
		}
		table.Slice(id, id+1).Decode(x.Slice(i, i+1).Floats())
	}
	return x, nil
}

// RoPE returns the tables [tokens, headDim/2] for a position of each token and pair of channels.
// The angles are rounded to float32 step by step, as in the reference, since that shows at large positions.
func RoPE(tokens, headDim int, theta float64, position func(token, pair int) float32) (cos, sin tensor.Tensor) {
	pairs := headDim / 2
	cos, sin = tensor.New(tensor.F32, tokens, pairs), tensor.New(tensor.F32, tokens, pairs)
	cosines, sines := cos.Floats(), sin.Floats()
	for pair := range pairs {
		frequency := 1 / float32(math.Pow(theta, float64(float32(2*pair)/float32(headDim))))
		for token := range tokens {
			s, c := math.Sincos(float64(float32(position(token, pair) * frequency)))
			cosines[token*pairs+pair], sines[token*pairs+pair] = float32(c), float32(s)
		}
	}
	return cos, sin
}

// InOrder gives [RoPE] the positions of plain text.
func InOrder(token, _ int) float32 { return float32(token) }
