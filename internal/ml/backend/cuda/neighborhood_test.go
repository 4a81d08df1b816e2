//go:build cuda

package cuda

import (
	"fmt"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/dit"
)

func TestTheReleasedGridIsPaged(t *testing.T) {
	config := must(must(dit.ParseConfig([]byte(`{"extra_pos_embed_type": null, "num_attention_heads": 16}`))).Sparse())
	for clip, want := range map[dit.Clip]string{ // for each kind of block, the pages in a window and their size
		{Frames: 24, Height: 88, Width: 160}: " 6x256 18x256 27x256 75x256 147x256",
		{Frames: 3, Height: 88, Width: 160}:  " 3x64 9x64 27x32 75x32 147x32",
		{Frames: 24, Height: 54, Width: 96}:  "",
	} {
		var pages []byte
		for _, g := range config.Graphs(tensor.BF16, clip, 512) {
			for _, node := range g.Nodes {
				if op, ok := node.Op.(graph.NeighborhoodAttention); ok {
					if a, ok := newNeighborhood(op, node).inPages(); ok {
						pages = fmt.Appendf(pages, " %dx%d", a.Keys/a.Page, a.Page)
					}
				}
			}
		}
		if got := string(pages); got != want {
			t.Errorf("%+v: got %q, want %q", clip, got, want)
		}
	}
}
