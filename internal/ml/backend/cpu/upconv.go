package cpu

import (
	"context"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// readsDoubledPixels reports whether a node is a plain 3x3 convolution of what Upsample2x made.
func readsDoubledPixels(node *graph.Value) bool {
	plain := graph.Conv3D{Stride: [3]int{1, 1, 1}, Pad: [3][2]int{{}, {1, 1}, {1, 1}}}
	return node.Op == plain && node.Args[0].Op == graph.Upsample2x{} && slices.Equal(node.Args[1].Shape[2:], []int{1, 3, 3})
}

// upconv computes such a node in 4/9 of the operations. Along each axis two of the three taps meet the
// same pixel, so each corner of the result's 2x2 squares is a 2x2 convolution with those taps added up.
func (e engine) upconv(ctx context.Context, out, x, w, bias tensor.Tensor) error {
	filters := w.Shape[0] * w.Shape[1]
	data := e.derived.take(4 * (9 + 4) * filters)
	taps, merged := tensor.Floats(data)[:9*filters], tensor.Floats(data)[9*filters:]
	w.DType.Decode(taps, w.Data)

	for corner := range 4 {
		down, right := corner/2, corner%2
		clear(merged)
		for i, tap := range taps {
			row, col := i%9/3, i%3
			merged[i/9*4+(row+1-down)/2*2+(col+1-right)/2] += tap
		}
		c := convolution{
			Conv3D: graph.Conv3D{Stride: [3]int{1, 2, 2}, Pad: [3][2]int{{}, {1 - 2*down}, {1 - 2*right}}},
			out:    out, x: x, w: tensor.Of(merged, w.Shape[0], w.Shape[1], 1, 2, 2),
			every: 2, first: down*out.Shape[2] + right,
		}
		if err := e.convolve(ctx, &c, bias); err != nil {
			return err
		}
	}
	return nil
}
