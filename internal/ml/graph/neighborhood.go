package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A Window says which positions on an axis see which.
//
// Dilation parts the positions by their remainder, and each class is a sequence of its own. Within it, each run
// of Stride queries shares the Size keys around its middle one. At a border the window slides inward, and is never cut.
type Window struct{ Length, Size, Stride, Dilation int }

// NeighborhoodAttention applies [NeighborhoodAttention] with v as the queries.
func (v *Value) NeighborhoodAttention(keys, values *Value, op NeighborhoodAttention) *Value {
	for _, w := range []Window{op.Rows, op.Columns} {
		ok := 0 < w.Stride && w.Stride <= w.Size && 0 < w.Dilation && w.Size*w.Dilation <= w.Length
		if !v.graph.require(ok, fmt.Sprintf("NeighborhoodAttention needs a window that fits its axis and holds its stride, not %+v", w), v) {
			return v
		}
	}
	ok := len(v.Shape) == 3 && v.Shape[0]%op.Cells() == 0 && slices.Equal(v.Shape, keys.Shape) && slices.Equal(v.Shape, values.Shape)
	if !v.graph.require(ok, "NeighborhoodAttention needs q, k, v [frames·rows·columns, heads, dim]", v, keys, values) {
		return v
	}
	return v.attend(op, keys, values, nil)
}

// Cells returns the number of tokens in a frame.
func (op NeighborhoodAttention) Cells() int { return op.Rows.Length * op.Columns.Length }

// A Tiling restates a [NeighborhoodAttention] as ordinary attentions, with no mask and no wasted arithmetic.
// It is in terms of cells. Cell row·columns + column stands for the tokens at that place in all the frames.
type Tiling struct {
	Tiles  [][]int // the cells, parted so that every window is whole tiles
	Groups []Group // the cells, parted by their windows
}

// A Group is the cells whose queries share a window, and the tiles of that window.
type Group struct{ Queries, Tiles []int }

// Tiling returns the product of the two axes' tilings.
func (op NeighborhoodAttention) Tiling() (t Tiling) {
	rows, columns := op.Rows.tiling(), op.Columns.tiling()
	for _, y := range rows.Tiles {
		for _, x := range columns.Tiles {
			t.Tiles = append(t.Tiles, product(y, x, op.Columns.Length))
		}
	}
	for _, y := range rows.Groups {
		for _, x := range columns.Groups {
			t.Groups = append(t.Groups, Group{product(y.Queries, x.Queries, op.Columns.Length), product(y.Tiles, x.Tiles, len(columns.Tiles))})
		}
	}
	return t
}

// product returns the indices, in a grid of some width, where some rows meet some columns.
func product(rows, columns []int, width int) []int {
	indices := make([]int, 0, len(rows)*len(columns))
	for _, y := range rows {
		for _, x := range columns {
			indices = append(indices, y*width+x)
		}
	}
	return indices
}

// tiling cuts each class wherever a window begins or ends.
func (w Window) tiling() (t Tiling) {
	for class := range w.Dilation {
		length := (w.Length - class + w.Dilation - 1) / w.Dilation
		queries := map[int][]int{} // by their window's start
		for i := range length {
			middle := min(i/w.Stride*w.Stride+w.Stride/2, length-1)
			start := min(max(middle-w.Size/2, 0), length-w.Size)
			queries[start] = append(queries[start], class+i*w.Dilation)
		}
		tileOf := make([]int, length)
		for i := range length {
			if i == 0 || queries[i] != nil || queries[i-w.Size] != nil {
				t.Tiles = append(t.Tiles, nil)
			}
			tileOf[i] = len(t.Tiles) - 1
			t.Tiles[tileOf[i]] = append(t.Tiles[tileOf[i]], class+i*w.Dilation)
		}
		for _, start := range slices.Sorted(maps.Keys(queries)) {
			t.Groups = append(t.Groups, Group{queries[start], slices.Compact(slices.Clone(tileOf[start : start+w.Size]))})
		}
	}
	return t
}

// A Batch is some groups of one size, for a device that gathers each one's keys. It lists their cells end to end.
type Batch struct {
	Groups        int
	Queries, Keys []int
}

// Batches parts the groups. A batch has at most so many cells of keys, unless one group has more.
func (t Tiling) Batches(mostKeys int) (batches []Batch) {
	size, window := func(g Group) int { return len(g.Queries) }, len(t.keys(t.Groups[0]))
	for _, g := range slices.SortedStableFunc(slices.Values(t.Groups), func(a, b Group) int { return cmp.Compare(size(a), size(b)) }) {
		if n := len(batches) - 1; n < 0 || len(batches[n].Queries) != batches[n].Groups*size(g) || len(batches[n].Keys)+window > mostKeys {
			batches = append(batches, Batch{})
		}
		b := &batches[len(batches)-1]
		*b = Batch{b.Groups + 1, append(b.Queries, g.Queries...), append(b.Keys, t.keys(g)...)}
	}
	return batches
}

func (t Tiling) keys(g Group) (cells []int) {
	for _, tile := range g.Tiles {
		cells = append(cells, t.Tiles[tile]...)
	}
	return cells
}
