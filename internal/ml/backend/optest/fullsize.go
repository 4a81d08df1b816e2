package optest

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// FullSize returns graphs with the padded and the causal attention at a released model's shapes, in bf16.
// They are too large to run in a test, but NVIDIA's libraries can plan and build them with no GPU.
func FullSize() []*graph.Graph {
	// Cosmos3-Edge on 121 frames of 832x480, with a text of up to 2,048 tokens.
	const tokens, text = 31 * 15 * 26, 2048
	padded := graph.New("padded attention", tensor.BF16)
	x := func(rows, heads int) *graph.Value { return padded.Input("x", tensor.BF16, rows, heads, 128) }
	padded.Output(x(tokens, 16).PaddedAttention(x(tokens+text, 8), x(tokens+text, 8), padded.Input("count", tensor.F32, 1), 0.088))

	// Qwen2.5-VL-7B on 512 tokens.
	causal := graph.New("causal attention", tensor.BF16)
	x = func(rows, heads int) *graph.Value { return causal.Input("x", tensor.BF16, rows, heads, 128) }
	causal.Output(x(512, 28).CausalAttention(x(512, 4), x(512, 4), 0.088))
	return []*graph.Graph{padded, causal}
}
