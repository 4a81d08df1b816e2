package dit

import (
	"slices"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func bf16Builder(t *testing.T) builder {
	t.Helper()
	c, err := ParseConfig([]byte(`{"extra_pos_embed_type": null}`))
	if err != nil {
		t.Fatal(err)
	}
	return c.newBuilder(tensor.BF16, Clip{Frames: 2, Height: 4, Width: 6})
}

func TestInt8RoundsEveryProductOfABlock(t *testing.T) {
	b := bf16Builder(t)
	g := b.block(b.kinds()[0], 512, false)
	g.Quantize(graph.Int8)
	var plain, rounded int
	for _, node := range g.Nodes {
		switch node.Op.(type) {
		case graph.Linear:
			plain++
		case graph.LinearInt8:
			rounded++
		}
	}
	if plain != 0 || rounded != 6 {
		t.Errorf("%d plain products and %d rounded ones, want 0 and 6", plain, rounded)
	}
}

// A modulation's rounding would be the same for every token of a frame, and so would not average out.
func TestModulationsAreNotRounded(t *testing.T) {
	nodes := bf16Builder(t).embed().Nodes
	i := slices.IndexFunc(nodes, func(node *graph.Value) bool {
		_, linear := node.Op.(graph.Linear)
		return linear && node.Shape[0] == 28*blockNorms && node.Shape[len(node.Shape)-1] > 256
	})
	if i < 0 || nodes[i].DType != tensor.F32 {
		t.Error("no product gives all the blocks' modulations in float32")
	}
}
