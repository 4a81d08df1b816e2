package lib

// #include "bind.h"
import "C"

// A Context holds tensors, which are descriptions with no data of their own, and a list of operators to compute.
type Context struct {
	library       *Library
	handle, graph C.handle
}

// A Tensor belongs to a context. Its zero value stands for an absent operand.
type Tensor struct{ handle C.handle }

// NewContext returns one with room for so many tensors, which the caller must close.
func (l *Library) NewContext(tensors int) Context {
	n := C.size_t(tensors)
	c := C.gg_init(C.init_params{bytes: n*C.gg_tensor_overhead() + C.gg_graph_overhead_custom(n, false), no_alloc: true})
	return Context{l, c, C.gg_new_graph_custom(c, n, false)}
}

// Close frees the context and its tensors.
func (c Context) Close() { C.gg_free(c.handle) }

// Add appends the operator that makes t to those that are computed.
func (c Context) Add(t Tensor) { C.gg_build_forward_expand(c.graph, t.handle) }

// Place gives memory to a tensor that is no view.
func (t Tensor) Place(b Buffer, offset int64) { C.gg_place(t.handle, b.handle, C.size_t(offset)) }

// PlaceView gives a view the memory of the tensor that it views.
func (t Tensor) PlaceView() { C.gg_backend_view_init(t.handle) }

// Vector returns a tensor of one axis. Types have the numbers that they have in GGUF.
func (c Context) Vector(dtype int, length int64) Tensor {
	return Tensor{C.gg_new_tensor_1d(c.handle, C.int(dtype), C.int64_t(length))}
}

// View returns t with other extents, the innermost first, and strides in bytes. The first stride is that of t.
func (c Context) View(t Tensor, n [4]int, stride [4]int64) Tensor {
	return Tensor{C.gg_view_4d(c.handle, t.handle, C.int64_t(n[0]), C.int64_t(n[1]), C.int64_t(n[2]), C.int64_t(n[3]),
		C.size_t(stride[1]), C.size_t(stride[2]), C.size_t(stride[3]), 0)}
}

// Swap returns a view of t with its first axis and another exchanged.
func (c Context) Swap(t Tensor, axis int) Tensor {
	to := [4]C.int{0, 1, 2, 3}
	to[0], to[axis] = to[axis], to[0]
	return Tensor{C.gg_permute(c.handle, t.handle, to[0], to[1], to[2], to[3])}
}

// Call applies one of ggml's operators that takes a tensor or two, and nothing else.
func (c Context) Call(name string, operands ...Tensor) Tensor {
	if len(operands) == 1 {
		return Tensor{C.gg_call1(c.library.functions[name], c.handle, operands[0].handle)}
	}
	return Tensor{C.gg_call2(c.library.functions[name], c.handle, operands[0].handle, operands[1].handle)}
}

// CallFloat applies one that takes a tensor and a number.
func (c Context) CallFloat(name string, t Tensor, x float32) Tensor {
	return Tensor{C.gg_call_float(c.library.functions[name], c.handle, t.handle, C.float(x))}
}

// Concat joins two tensors along an axis.
func (c Context) Concat(a, b Tensor, axis int) Tensor {
	return Tensor{C.gg_concat(c.handle, a.handle, b.handle, C.int(axis))}
}

// Range returns n numbers that rise in steps of 1.
func (c Context) Range(first float32, n int) Tensor {
	return Tensor{C.gg_arange(c.handle, C.float(first), C.float(first+float32(n)), 1)}
}

// Softmax returns softmax(scale·t + mask) along the first axis.
func (c Context) Softmax(t, mask Tensor, scale float32) Tensor {
	return Tensor{C.gg_soft_max_ext(c.handle, t.handle, mask.handle, C.float(scale), 0)}
}

// FlashAttention maps q, k and v [dim, tokens, heads, batch] to [dim, heads, queries, batch], with scores summed in float32.
func (c Context) FlashAttention(q, k, v, mask Tensor) Tensor {
	const sumInF32 = 10 // GGML_PREC_F32
	t := C.gg_flash_attn_ext(c.handle, q.handle, k.handle, v.handle, mask.handle, 1, 0, 0)
	C.gg_flash_attn_ext_set_prec(t, sumInF32)
	return Tensor{t}
}

// Conv2D convolves x [width, height, in] with w [kw, kh, in, out]. The strides are those of time, height and width.
func (c Context) Conv2D(w, x Tensor, stride [3]int) Tensor {
	return Tensor{C.gg_conv_2d_direct(c.handle, w.handle, x.handle, C.int(stride[2]), C.int(stride[1]), 0, 0, 1, 1)}
}

// Conv3D convolves x [width, height, frames, in] with w [kw, kh, kt, in·out].
func (c Context) Conv3D(w, x Tensor, stride [3]int, in, out int) Tensor {
	return Tensor{C.gg_conv_3d_direct(c.handle, w.handle, x.handle, C.int(stride[2]), C.int(stride[1]), C.int(stride[0]), 0, 0, 0, 1, 1, 1, C.int(in), 1, C.int(out))}
}
