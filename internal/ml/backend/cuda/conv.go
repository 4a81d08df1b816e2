//go:build cuda

package cuda

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func (c *compiler) conv3D(op graph.Conv3D, out, x, w *graph.Value) {
	conv := nvidia.Convolution{DType: x.DType, Out: [4]int(out.Shape), Kernel: [3]int(w.Shape[2:]), Stride: op.Stride}
	if out.DType != x.DType {
		c.fail(fmt.Errorf("no kernel for weights in %v", w.DType))
	}
	// Of a first frame's kernel, only the last slice in time meets anything but zeros.
	skipped := 0
	if x.Shape[0] == 1 && op.Pad[0] == [2]int{conv.Kernel[0] - 1, 0} {
		skipped, conv.Kernel[0], op.Pad[0] = op.Pad[0][0], 1, [2]int{}
	}
	if c.method.kernel != cuDNNConvolution {
		c.unfoldedConv3D(conv.Kernel, op, out, x, c.channelsLast(w, skipped))
		return
	}
	// cuDNN is asked only what PyTorch would ask, since that is what its fast engines
	// are written for: channels last, and as much padding after each axis as before it.
	if slices.ContainsFunc(op.Pad[:], func(pad [2]int) bool { return pad[0] != pad[1] }) {
		x, op.Pad = c.pad(x, op.Pad), [3][2]int{}
	}
	conv.In, conv.Pad = [4]int(x.Shape), [3]int{op.Pad[0][0], op.Pad[1][0], op.Pad[2][0]}

	if plan, err := c.dnn.Convolution(conv, c.method.engine); !c.fail(err) {
		c.execute("cuDNN convolution", plan, whole(out), whole(x), whole(c.channelsLast(w, skipped)))
	}
}

// unfoldedConv3D copies the patch of each of some pixels into a row, and multiplies those rows by the weights [out, taps, in].
func (c *compiler) unfoldedConv3D(kernel [3]int, op graph.Conv3D, out, x, w *graph.Value) {
	pixels, channels, depth := rowsOf(out), out.Shape.Last(), w.Shape[1:].Len()
	most := min(max(c.mostScores/depth, 1), pixels)
	patches := temporary(x.DType, most, depth)
	for first := 0; first < pixels; first += most {
		n := min(most, pixels-first)
		c.overElements("unfold", n*depth, x.Shape[3], patches, x, first, out.Shape[1], out.Shape[2],
			x.Shape[0], x.Shape[1], x.Shape[2], x.Shape[3], kernel[0], kernel[1], kernel[2],
			op.Stride[0], op.Stride[1], op.Stride[2], op.Pad[0][0], op.Pad[1][0], op.Pad[2][0])
		product := nvidia.Product{Out: dense(out, n, channels), A: dense(x, n, depth), B: dense(w, channels, depth), Transposed: true, Batch: 1}
		c.multiply(product, view{out, first * channels}, whole(patches), whole(w))
	}
}

// channelsLast returns w [out, in, kt, kh, kw] as [out, taps, in], less its first slices in time.
// Doing so at each run costs little beside the convolution, and keeps weights plain inputs.
func (c *compiler) channelsLast(w *graph.Value, skipped int) *graph.Value {
	all, first := w.Shape[2:].Len(), skipped*w.Shape[3:].Len()
	b := box{w.Shape[0], all - first, w.Shape[1], 1}
	packed := temporary(w.DType, b[:]...)
	c.copy(b, b.filling(packed), place{view{w, first}, [3]int{w.Shape[1:].Len(), 1, all}})
	return packed
}

// pad returns x [t, h, w, c] among zeros.
func (c *compiler) pad(x *graph.Value, pad [3][2]int) *graph.Value {
	b := box(x.Shape)
	outer := b
	for axis, p := range pad {
		outer[axis] += p[0] + p[1]
	}
	padded := temporary(x.DType, outer[:]...)
	inside := outer.filling(padded)
	for axis, p := range pad {
		inside.from += p[0] * inside.strides[axis]
	}
	gpu := c.gpu
	c.step("cuMemsetD8Async", func(at []nvidia.Address) error { return gpu.Zero(at[0], padded.Bytes()) }, whole(padded))
	c.copy(b, inside, b.filling(x))
	return padded
}

// execute appends a plan of cuDNN's, with its workspace.
func (c *compiler) execute(name string, plan *nvidia.Plan, tensors ...view) {
	views := append(slices.Clip(tensors), whole(temporary(tensor.F32, int(plan.Workspace/4)+1)))
	c.step(name, func(at []nvidia.Address) error { return plan.Run(at[:len(tensors)], at[len(tensors)]) }, views...)
}
