//go:build cuda

package nvidia

// #include <cudnn_graph.h>
import "C"

import "cosmos/internal/tensor"

// A Convolution has three axes, and as much padding after each as before it.
// Its tensors are the result and the input, both [t, h, w, channels], and the weights [out, kt, kh, kw, in].
type Convolution struct {
	DType               tensor.DType
	Out, In             [4]int
	Kernel, Stride, Pad [3]int
}

// An Attention has no mask. Its tensors are the result, q, k and v, all bf16 [tokens, heads, dim].
type Attention struct {
	Queries, Keys, Heads, Dim int
	Scale                     float32
}

// Convolution plans c, with an engine that sums in float32, in a fixed order, and rounds no operand.
func (d *DNN) Convolution(c Convolution) (*Plan, error) {
	shunned := []note{
		C.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, C.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
		C.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, C.CUDNN_NUMERICAL_NOTE_FFT, C.CUDNN_NUMERICAL_NOTE_WINOGRAD,
	}
	if c.DType == tensor.F32 {
		shunned = append(shunned, C.CUDNN_NUMERICAL_NOTE_TENSOR_CORE) // which would mean TF32
	}
	out, in := append([]int{1}, c.Out[:]...), append([]int{1}, c.In[:]...)
	kernel, stride, pad := c.Kernel[:], c.Stride[:], c.Pad[:]
	if kernel[0] == 1 && stride[0] == 1 && pad[0] == 0 { // the frames are a batch of pictures
		out, in, kernel, stride, pad = out[1:], in[1:], kernel[1:], stride[1:], pad[1:]
	}
	weights := append(append([]int{c.Out[3]}, kernel...), c.In[3])

	return d.plan(c, shunned, func(b *builder) descriptor {
		convolution := b.build("convolution", C.CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
			attr(C.CUDNN_ATTR_CONVOLUTION_COMP_TYPE, C.CUDNN_TYPE_DATA_TYPE, dnnTypes[tensor.F32]),
			attr(C.CUDNN_ATTR_CONVOLUTION_CONV_MODE, C.CUDNN_TYPE_CONVOLUTION_MODE, C.cudnnConvolutionMode_t(C.CUDNN_CROSS_CORRELATION)),
			numbers(C.CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, len(kernel)),
			numbers(C.CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pad...),
			numbers(C.CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, pad...),
			numbers(C.CUDNN_ATTR_CONVOLUTION_DILATIONS, []int{1, 1, 1}[:len(kernel)]...),
			numbers(C.CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, stride...))
		channelsLast := func(id int, shape []int) descriptor { return b.tensor(id, c.DType, shape, len(shape)-1) }
		return b.build("convolution's operation", C.CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
			refers(C.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, channelsLast(1, out)),
			refers(C.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, channelsLast(2, in)),
			refers(C.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, channelsLast(3, weights)),
			refers(C.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution),
			attr(C.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, C.CUDNN_TYPE_FLOAT, float32(1)),
			attr(C.CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, C.CUDNN_TYPE_FLOAT, float32(0)))
	})
}

// Attention plans a as the one fused operation that cuDNN has had since 9.13.
func (d *DNN) Attention(a Attention) (*Plan, error) {
	p, err := d.plan(a, []note{C.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, func(b *builder) descriptor {
		tokens := func(id, n int) descriptor { return b.tensor(id, tensor.BF16, []int{1, n, a.Heads, a.Dim}, 2) }
		scale := b.tensor(5, tensor.F32, []int{1, 1, 1, 1}, 1, attr(C.CUDNN_ATTR_TENSOR_IS_BY_VALUE, C.CUDNN_TYPE_BOOLEAN, true))
		return b.build("attention", C.CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
			refers(C.CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, tokens(1, a.Queries)),
			refers(C.CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, tokens(2, a.Queries)),
			refers(C.CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, tokens(3, a.Keys)),
			refers(C.CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, tokens(4, a.Keys)),
			refers(C.CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, scale))
	})
	if err == nil {
		p.scale = &a.Scale
	}
	return p, err
}

var dnnTypes = map[tensor.DType]C.cudnnDataType_t{tensor.F32: C.CUDNN_DATA_FLOAT, tensor.BF16: C.CUDNN_DATA_BFLOAT16}

// tensor describes a dense row-major array. cuDNN wants channels, or heads, listed
// second wherever they lie, and learns the order in memory from the strides.
func (b *builder) tensor(id int, dtype tensor.DType, shape tensor.Shape, second int, more ...attribute) descriptor {
	axes := []int{0, second}
	for axis := 1; axis < len(shape); axis++ {
		if axis != second {
			axes = append(axes, axis)
		}
	}
	var extents, strides []int
	for _, axis := range axes {
		extents, strides = append(extents, shape[axis]), append(strides, shape[axis+1:].Len())
	}
	return b.build("tensor", C.CUDNN_BACKEND_TENSOR_DESCRIPTOR, append([]attribute{
		attr(C.CUDNN_ATTR_TENSOR_DATA_TYPE, C.CUDNN_TYPE_DATA_TYPE, dnnTypes[dtype]),
		numbers(C.CUDNN_ATTR_TENSOR_DIMENSIONS, extents...),
		numbers(C.CUDNN_ATTR_TENSOR_STRIDES, strides...),
		numbers(C.CUDNN_ATTR_TENSOR_UNIQUE_ID, id),
		numbers(C.CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16),
	}, more...)...)
}
