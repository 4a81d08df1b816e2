//go:build cgo

package ggml

import (
	"slices"

	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/tensor"
)

// A format is one of ggml's types. A quantized one stores runs of elements together.
type format struct {
	number int   // as in GGUF
	length int   // the elements of a run
	size   int64 // its bytes
}

var (
	f32  = format{0, 1, 4}
	f16  = format{1, 1, 2}
	i32  = format{26, 1, 4}
	bf16 = format{30, 1, 2}
)

// numbers has those of our formats that ggml has.
var numbers = map[tensor.DType]int{
	tensor.F32: f32.number, tensor.BF16: bf16.number,
	tensor.Q4_0: 2, tensor.Q4_1: 3, tensor.Q5_0: 6, tensor.Q5_1: 7, tensor.Q8_0: 8, tensor.Q4_K: 12, tensor.Q5_K: 13, tensor.Q6_K: 14,
}

func formatOf(dtype tensor.DType) format {
	return format{numbers[dtype], dtype.Block(), int64(dtype.Bytes(dtype.Block()))}
}

func (f format) quantized() bool { return f.length > 1 }

func (f format) bytes(elements int) int64 { return int64(elements/f.length) * f.size }

func (f format) elements(bytes int64) int { return int(bytes/f.size) * f.length }

// alignment is the most that Vulkan lets a driver ask of an operand's address.
const alignment = 256

// A block is memory that lies within one allocation: an intermediate result, or an extent of one of the caller's buffers.
type block struct {
	bytes   int64
	writers []*op  // that fill an intermediate result, in order
	data    []byte // that the host fills it with instead

	given  bool // it is the caller's
	index  int  // among the caller's extents, or else among those of the scratch memory
	offset int64
}

// A view is a tensor within a block. As in ggml, and unlike in our graphs, the innermost axis comes first.
type view struct {
	block  *block
	offset int64
	format format
	shape  [4]int
	stride [4]int64 // in bytes
}

func (v view) len() int { return v.shape[0] * v.shape[1] * v.shape[2] * v.shape[3] }

// as returns the memory from v's start as a contiguous tensor of some extents.
func (v view) as(extents ...int) view {
	v.shape = [4]int{1, 1, 1, 1}
	copy(v.shape[:], extents)
	v.stride[0], v.stride[1] = v.format.size, v.format.bytes(v.shape[0])
	v.stride[2] = v.stride[1] * int64(v.shape[1])
	v.stride[3] = v.stride[2] * int64(v.shape[2])
	return v
}

// reinterpret returns the bytes of a contiguous view as a vector of another format.
func (v view) reinterpret(f format) view {
	length := f.elements(v.format.bytes(v.len()))
	v.format = f
	return v.as(length)
}

func (v view) contiguous() bool {
	want := v.as(v.shape[:]...).stride
	for axis, n := range v.shape {
		if n > 1 && v.stride[axis] != want[axis] {
			return false
		}
	}
	return true
}

// part returns some indices of an axis.
func (v view) part(axis int, s span) view {
	if axis == 0 {
		s.from /= v.format.length
	}
	v.offset += int64(s.from) * v.stride[axis]
	v.shape[axis] = s.n
	return v
}

// every returns n indices of an axis, which lie a step apart.
func (v view) every(axis, from, step, n int) view {
	v = v.part(axis, span{from, n})
	v.stride[axis] *= int64(step)
	return v
}

// swap exchanges two axes.
func (v view) swap(a, b int) view {
	v.shape[a], v.shape[b] = v.shape[b], v.shape[a]
	v.stride[a], v.stride[b] = v.stride[b], v.stride[a]
	return v
}

// innermost returns the axis along which the elements are neighbours.
func (v view) innermost() int { return max(slices.Index(v.stride[:], v.format.size), 0) }

// reach returns the bytes from v's first element to the end of its last.
func (v view) reach() int64 {
	bytes := v.format.size + int64(v.shape[0]/v.format.length-1)*v.stride[0]
	for axis := 1; axis < 4; axis++ {
		bytes += int64(v.shape[axis]-1) * v.stride[axis]
	}
	return bytes
}

// A locator says where a block lies during a run.
type locator func(*block) (lib.Buffer, int64)

// tensorsInAView is the most that describe takes.
const tensorsInAView = 3

// describe returns v as a tensor of ggml's. With no locator it has no memory, which is enough to ask about an operator.
func (v view) describe(c lib.Context, locate locator) lib.Tensor {
	t := c.Vector(v.format.number, int64(v.format.elements(v.reach())))
	if locate != nil {
		buffer, offset := locate(v.block)
		t.Place(buffer, offset+v.offset)
	}
	placed := func(t lib.Tensor) lib.Tensor {
		if locate != nil {
			t.PlaceView()
		}
		return t
	}
	// A view of ggml's has no stride on its first axis, but can be permuted.
	if axis := v.innermost(); axis > 0 {
		v = v.swap(0, axis)
		return placed(c.Swap(placed(c.View(t, v.shape, v.stride)), axis))
	}
	return placed(c.View(t, v.shape, v.stride))
}
