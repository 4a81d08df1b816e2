//go:build cgo

package ggml

import (
	"math/bits"
	"slices"
)

// A span is n consecutive indices.
type span struct{ from, n int }

func (s span) end() int { return s.from + s.n }

// spans cuts the indices below a total into runs of at most so many.
func spans(total, most int) (list []span) {
	for from := 0; from < total; from += most {
		list = append(list, span{from, min(most, total-from)})
	}
	return list
}

// An array is the elements of one of the graph's values, in order, as vectors that may lie anywhere and differ in format.
// So no value needs a buffer of its whole size, and reshaping, joining and slicing along the first axis copy nothing.
type array struct {
	pieces []view
	ends   []int // of each piece, in elements
}

func (a array) len() int {
	if len(a.ends) == 0 {
		return 0
	}
	return a.ends[len(a.ends)-1]
}

// add appends contiguous views.
func (a *array) add(views ...view) {
	for _, v := range views {
		a.pieces, a.ends = append(a.pieces, v.as(v.len())), append(a.ends, a.len()+v.len())
	}
}

// pieceAt returns the index of the piece that holds an element.
func (a array) pieceAt(element int) int {
	i, _ := slices.BinarySearch(a.ends, element+1)
	return i
}

// rows returns some rows of a width.
func (a array) rows(s span, width int) (part array) {
	for from, end := s.from*width, s.end()*width; from < end; {
		i := a.pieceAt(from)
		n := min(end, a.ends[i]) - from
		part.add(a.pieces[i].part(0, span{from - (a.ends[i] - a.pieces[i].len()), n}))
		from += n
	}
	return part
}

// floats returns some rows as one matrix in float32.
func (b *builder) floats(a array, s span, width int) view {
	pieces := a.rows(s, width).pieces
	for i, p := range pieces {
		pieces[i] = b.widen(p)
	}
	return b.join(0, pieces).as(width, s.n)
}

// stored is floats, but keeps the format of rows that have only one.
func (b *builder) stored(a array, s span, width int) view {
	pieces := a.rows(s, width).pieces
	f := pieces[0].format
	if slices.ContainsFunc(pieces, func(p view) bool { return p.format != f }) || f.quantized() && len(pieces) > 1 {
		return b.floats(a, s, width)
	}
	return b.join(0, pieces).as(width, s.n)
}

// mostRows keeps a kernel that has a workgroup for each row within the 65,535 that Vulkan promises.
const mostRows = 32768

// fit returns how many things of a size go into some room: a power of two, so that tiles nest and stay aligned, and at least 1.
func fit(room, size int) int { return 1 << (bits.Len(uint(max(room/size, 1))) - 1) }

// rowsOf returns how many rows of a width make a tile.
func (l limits) rowsOf(width int) int { return min(fit(l.tile, width), mostRows) }

// affordable returns how many rows one operator may take, if each is so many products and sums.
func (l limits) affordable(products int) int { return fit(int(l.flops), 2*products) }

// A tiling says how to cut an operator's rows.
type tiling struct {
	width, most int
	// period, if set, makes each tile lie within one run of so many rows, or be whole runs.
	period int
}

// cut returns the tiles of some operands of one size. Where it can, it ends a tile with their pieces, which saves a copy.
func (t tiling) cut(operands ...array) (tiles []span) {
	total := operands[0].len() / t.width
	for from := 0; from < total; from += tiles[len(tiles)-1].n {
		end := min(from+t.most, total)
		for _, a := range operands {
			worthwhile := (from + max(t.most/16, 1)) * t.width
			if i := a.pieceAt(worthwhile - 1); i < len(a.ends) && a.ends[i]%t.width == 0 {
				end = min(end, a.ends[i]/t.width)
			}
		}
		if p := t.period; p > 0 && (from%p > 0 || end-from < p) {
			end = min(end, from-from%p+p)
		} else if p > 0 {
			end -= end % p
		}
		tiles = append(tiles, span{from, end - from})
	}
	return tiles
}

// each returns the array of f's results for the tiles of x and of some others. f gets x's rows in float32.
func (b *builder) each(t tiling, f func(x view, rows span) view, x array, others ...array) (out array) {
	for _, rows := range t.cut(append(others, x)...) {
		out.add(f(b.floats(x, rows, t.width), rows))
	}
	return out
}

// byRows returns the usual tiling for rows of a width.
func (l limits) byRows(width int) tiling { return tiling{width: width, most: l.rowsOf(width)} }

// byElements returns one for an operator that has no use for rows.
func (l limits) byElements(width int) tiling {
	if width > l.tile {
		width = 1
	}
	return tiling{width: width, most: fit(l.tile, width)}
}
