//go:build cuda

package cuda

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A box has four extents. Its place in a value is a view, and a stride for each axis but the last.
type (
	box   [4]int
	place struct {
		view
		strides [3]int
	}
)

// filling places a box that is the whole of v.
func (b box) filling(v *graph.Value) place {
	return place{whole(v), [3]int{b[1] * b[2] * b[3], b[2] * b[3], b[3]}}
}

func (c *compiler) copy(b box, to, from place) {
	unit := b[3] | to.from | from.from // a power of two divides this if it divides each
	for axis := range 3 {
		unit |= to.strides[axis] | from.strides[axis]
	}
	c.overElements("copy", tensor.Shape(b[:]).Len(), unit, to.view, from.view, b[1], b[2], b[3],
		to.strides[0], to.strides[1], to.strides[2], from.strides[0], from.strides[1], from.strides[2])
}

func (c *compiler) slice(op graph.Slice, out, x *graph.Value) {
	b := box{x.Shape[:op.Axis].Len(), 1, 1, out.Shape[op.Axis:].Len()}
	c.copy(b, b.filling(out), place{view{x, op.From * x.Shape[op.Axis+1:].Len()}, [3]int{x.Shape[op.Axis:].Len()}})
}

func (c *compiler) concat(out *graph.Value, parts []*graph.Value) {
	from := 0
	for _, part := range parts {
		n := part.Shape.Len()
		c.overElements("map", n, n|from, view{out, from}, part, int(identity))
		from += n
	}
}

func (c *compiler) transpose(op graph.Transpose, out, x *graph.Value) {
	s := out.Shape[op.Axis:]
	b := box{out.Shape[:op.Axis].Len(), s[0], s[1], s[2:].Len()}
	c.copy(b, b.filling(out), place{whole(x), [3]int{s.Len(), b[3], b[1] * b[3]}})
}
