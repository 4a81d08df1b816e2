package graph_test

import (
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func window(length, size, stride, dilation int) graph.Window {
	return graph.Window{Length: length, Size: size, Stride: stride, Dilation: dilation}
}

// keysOf returns the keys of each position on one axis.
func keysOf(w graph.Window) [][]int {
	keys := make([][]int, w.Length)
	for _, b := range (graph.NeighborhoodAttention{Rows: window(1, 1, 1, 1), Columns: w}).Tiling().Batches(0) {
		for _, query := range b.Queries {
			keys[query] = append(keys[query], b.Keys...)
		}
	}
	return keys
}

func TestWindows(t *testing.T) {
	for w, firsts := range map[graph.Window][]int{
		window(6, 3, 1, 1):  {0, 0, 1, 2, 3, 3},
		window(6, 4, 1, 1):  {0, 0, 0, 1, 2, 2}, // an even window has one more key on the left
		window(7, 3, 2, 1):  {0, 0, 2, 2, 4, 4, 4},
		window(7, 2, 1, 2):  {0, 1, 0, 1, 2, 3, 4},
		window(10, 6, 2, 1): {0, 0, 0, 0, 2, 2, 4, 4, 4, 4},
	} {
		for query, keys := range keysOf(w) {
			var want []int
			for i := range w.Size {
				want = append(want, firsts[query]+i*w.Dilation)
			}
			if !slices.Equal(keys, want) {
				t.Errorf("%+v: query %d sees %v, want %v", w, query, keys, want)
			}
		}
	}
}

func TestEveryQuerySeesItselfInAWholeWindow(t *testing.T) {
	for length := 1; length <= 16; length++ {
		for size := 1; size <= length; size++ {
			for i := range size * (length / size) {
				w := window(length, size, 1+i%size, 1+i/size)
				for query, keys := range keysOf(w) {
					if len(keys) != size || !slices.Contains(keys, query) {
						t.Fatalf("%+v: query %d sees %v", w, query, keys)
					}
				}
			}
		}
	}
}

func TestNeighborhoodMistakes(t *testing.T) {
	for w, want := range map[graph.Window]string{
		window(6, 4, 1, 2): "a window that fits", window(6, 2, 3, 1): "holds its stride", {}: "a window that fits", window(5, 2, 1, 1): "needs q, k, v",
	} {
		g := graph.New("test", tensor.F32)
		x := g.Input("x", tensor.F32, 12, 1, 2)
		x.NeighborhoodAttention(x, x, graph.NeighborhoodAttention{Rows: window(1, 1, 1, 1), Columns: w})
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", w, err, want)
		}
	}
}
