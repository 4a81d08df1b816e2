package vae

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Wan 2.2 adds layers without weights: patches at both ends, and a shortcut around each change of size.
// The shortcuts are written for its own sizes, which [Config.check] insists on.

// patchify moves each square of pixels into the channels, in the order colour, column, row.
func patchify(x *graph.Value, side int) *graph.Value {
	if side == 1 {
		return x
	}
	frames, height, width := x.Shape[0], x.Shape[1]/side, x.Shape[2]/side
	x = x.Reshape(frames*height, side, -1).Transpose(1)
	return x.Reshape(-1, side, colours, side).Transpose(1).Reshape(frames, height, width, -1)
}

// unpatchify undoes patchify.
func unpatchify(x *graph.Value, side int) *graph.Value {
	if side == 1 {
		return x
	}
	frames, height, width := x.Shape[0], x.Shape[1], x.Shape[2]
	x = x.Reshape(-1, colours, side, side).Transpose(1)
	return x.Reshape(frames*height, -1, side).Transpose(1).Reshape(frames, height*side, width*side, colours)
}

// addAvgDown returns h + AvgDown3D(x), which is the mean of each 2x2 square. In time, a pair of
// frames becomes a pair of channels, and the first frame of a clip is paired with one of zeros.
func (c *chunk) addAvgDown(h, x *graph.Value, inTime bool) *graph.Value {
	sum := add(deinterleave(add(deinterleave(x, 1)), 2))
	gate := tensor.New(tensor.F32, 1, h.Shape[3])
	for i := range gate.Floats() {
		if padding := inTime && c.position != later && i%2 == 0; !padding {
			gate.Floats()[i] = 1.0 / 4
		}
	}
	if inTime {
		even, odd := sum, sum
		if c.position == later {
			even, odd = deinterleave(sum, 0)
		}
		sum = interleave(even, odd, 3)
	}
	pixels := tensor.Shape{1, -1, h.Shape[3]}
	return h.Reshape(pixels...).AddGated(c.constant("mean", gate), sum.Reshape(pixels...)).Reshape(h.Shape...)
}

// dupUp is DupUp3D. In time it repeats each pixel, and each frame but a clip's first.
// Otherwise a pair of channels becomes a pair of rows, and only the columns are repeated.
func (c *chunk) dupUp(x *graph.Value, inTime bool) *graph.Value {
	if !inTime {
		even, odd := deinterleave(x, 3)
		x = interleave(even, odd, 1)
		return interleave(x, x, 2)
	}
	if c.position == later {
		x = interleave(x, x, 0)
	}
	return x.Upsample2x()
}

func add(x, y *graph.Value) *graph.Value { return x.Add(y) }

// interleave returns the value whose even and odd indices along an axis are the two given.
func interleave(even, odd *graph.Value, axis int) *graph.Value {
	shape := append(tensor.Shape{}, even.Shape...)
	shape[axis] *= 2
	return even.Concat(odd).Reshape(2, -1, shape[axis+1:].Len()).Transpose(0).Reshape(shape...)
}

// deinterleave undoes interleave.
func deinterleave(x *graph.Value, axis int) (even, odd *graph.Value) {
	shape := append(tensor.Shape{}, x.Shape...)
	shape[axis] /= 2
	pairs := x.Reshape(-1, 2, shape[axis+1:].Len())
	return pairs.Slice(1, 0, 1).Reshape(shape...), pairs.Slice(1, 1, 2).Reshape(shape...)
}
