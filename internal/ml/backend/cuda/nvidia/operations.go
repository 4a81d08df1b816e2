//go:build cuda

package nvidia

// #include <cudnn_graph.h>
import "C"

import "cosmos/internal/ml/tensor"

// A Convolution has three axes, and as much padding after each as before it.
// Its tensors are the result and the input, both [t, h, w, channels], and the weights [out, kt, kh, kw, in].
type Convolution struct {
	DType               tensor.DType
	Out, In             [4]int
	Kernel, Stride, Pad [3]int
}

// An Attention is a batch of them. Its tensors, in bf16, are the result and q [batch, queries, heads, dim],
// and k and v [batch, keys, groups, dim].
type Attention struct {
	Batch, Queries, Keys, Heads, Groups, Dim int
	Scale                                    float32
	// Padded adds two tensors of int32 [batch]: how many of the queries count, and how many of the keys.
	Padded bool
	// With Pages, k and v are [pages, page, groups, dim]. It must be Padded, and the last two
	// tensors are their tables, int32 [batch, keys / page].
	Pages, Page int
}

// Convolution plans c. The engines are counted from 0 among those that sum in float32, in a fixed order, and round no operand.
func (d *DNN) Convolution(c Convolution, engine int) (*Plan, error) {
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

	return d.plan(planKey{c, engine}, shunned, func(b *builder) descriptor {
		convolution := b.build("convolution", C.CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
			attr(C.CUDNN_ATTR_CONVOLUTION_COMP_TYPE, C.CUDNN_TYPE_DATA_TYPE, dnnTypes[tensor.F32]),
			attr(C.CUDNN_ATTR_CONVOLUTION_CONV_MODE, C.CUDNN_TYPE_CONVOLUTION_MODE, C.cudnnConvolutionMode_t(C.CUDNN_CROSS_CORRELATION)),
			numbers(C.CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, len(kernel)),
			numbers(C.CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pad...),
			numbers(C.CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, pad...),
			numbers(C.CUDNN_ATTR_CONVOLUTION_DILATIONS, []int{1, 1, 1}[:len(kernel)]...),
			numbers(C.CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, stride...))
		channelsLast := func(id int, shape []int) descriptor { return b.tensor(id, dnnTypes[c.DType], shape, len(shape)-1) }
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
func (d *DNN) Attention(a Attention, engine int) (*Plan, error) {
	p, err := d.plan(planKey{a, engine}, []note{C.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, func(b *builder) descriptor {
		var attributes []attribute // the tensors are numbered in this order
		add := func(name C.cudnnBackendAttributeName_t, dtype C.cudnnDataType_t, shape []int, second int, more ...attribute) {
			attributes = append(attributes, refers(name, b.tensor(len(attributes)+1, dtype, shape, second, more...)))
		}
		queries, keys := []int{a.Batch, a.Queries, a.Heads, a.Dim}, []int{a.Batch, a.Keys, a.Groups, a.Dim}
		if a.Pages > 0 {
			keys[0], keys[1] = a.Pages, a.Page
		}
		add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, C.CUDNN_DATA_BFLOAT16, queries, 2)
		add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, C.CUDNN_DATA_BFLOAT16, queries, 2)
		add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, C.CUDNN_DATA_BFLOAT16, keys, 2)
		add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, C.CUDNN_DATA_BFLOAT16, keys, 2)
		if a.Padded {
			add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, C.CUDNN_DATA_INT32, []int{a.Batch, 1, 1, 1}, 1)
			add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, C.CUDNN_DATA_INT32, []int{a.Batch, 1, 1, 1}, 1)
		}
		if a.Pages > 0 {
			add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_PAGE_TABLE_KDESC, C.CUDNN_DATA_INT32, []int{a.Batch, 1, a.Keys / a.Page, 1}, 1)
			add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_PAGE_TABLE_VDESC, C.CUDNN_DATA_INT32, []int{a.Batch, 1, a.Keys / a.Page, 1}, 1)
		}
		add(C.CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, C.CUDNN_DATA_FLOAT, []int{1, 1, 1, 1}, 1,
			attr(C.CUDNN_ATTR_TENSOR_IS_BY_VALUE, C.CUDNN_TYPE_BOOLEAN, true))
		return b.build("attention", C.CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, attributes...)
	})
	if err == nil {
		p.scale = &a.Scale
	}
	return p, err
}

var dnnTypes = map[tensor.DType]C.cudnnDataType_t{tensor.F32: C.CUDNN_DATA_FLOAT, tensor.BF16: C.CUDNN_DATA_BFLOAT16}

// tensor describes a dense row-major array. cuDNN wants channels, or heads, listed
// second wherever they lie, and learns the order in memory from the strides.
func (b *builder) tensor(id int, dtype C.cudnnDataType_t, shape tensor.Shape, second int, more ...attribute) descriptor {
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
		attr(C.CUDNN_ATTR_TENSOR_DATA_TYPE, C.CUDNN_TYPE_DATA_TYPE, dtype),
		numbers(C.CUDNN_ATTR_TENSOR_DIMENSIONS, extents...),
		numbers(C.CUDNN_ATTR_TENSOR_STRIDES, strides...),
		numbers(C.CUDNN_ATTR_TENSOR_UNIQUE_ID, id),
		numbers(C.CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16),
	}, more...)...)
}
