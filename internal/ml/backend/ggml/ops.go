//go:build cgo

package ggml

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/graph"
)

// An op is one of ggml's operators, on views.
type op struct {
	name  string
	in    []view
	out   view
	apply func(c lib.Context, in []lib.Tensor) lib.Tensor
	flops float64
	node  *graph.Value // that it is a part of
}

func (o *op) isCopy() bool { return o.apply == nil }

// A builder makes ops. They run only if a result needs them, and in the order in which it does.
type builder struct {
	limits
	node      *graph.Value
	readers   map[*block][]*op // of the caller's memory
	constants *block
	err       error
}

// limits say how finely work is cut.
type limits struct {
	largest int64   // the bytes of an allocation, and of an operand
	tile    int     // the elements of an intermediate result, where there is a choice
	flops   float64 // of one operator, and between two looks at the context
	// vectors is the most rows that ggml multiplies in float32 with weights of any format. Its CPU backend may round them to 8 bits.
	vectors int
}

// flopsOfAnElement is about the arithmetic that a GPU does in the time in which it moves an element.
const flopsOfAnElement = 200

// alloc returns a tensor for the caller to fill.
func (b *builder) alloc(f format, extents ...int) view {
	v := view{format: f}.as(extents...)
	v.block = &block{bytes: v.reach()}
	if v.block.bytes > b.largest {
		b.err = cmp.Or(b.err, fmt.Errorf("%v cannot be cut into parts of %d MiB, which is the driver's largest buffer; try a smaller size", b.node, b.largest>>20))
	}
	return v
}

func (b *builder) emit(o *op) view {
	o.node, o.flops = b.node, o.flops+flopsOfAnElement*float64(o.out.len())
	o.out.block.writers = append(o.out.block.writers, o)
	for _, v := range o.in {
		if v.block.given {
			b.readers[v.block] = append(b.readers[v.block], o)
		}
	}
	return o.out
}

// call applies an operator whose result has some extents, in float32.
func (b *builder) call(name string, extents [4]int, flops float64, in ...view) view {
	apply := func(c lib.Context, in []lib.Tensor) lib.Tensor { return c.Call(name, in...) }
	return b.emit(&op{name: name, in: in, out: b.alloc(f32, extents[:]...), apply: apply, flops: flops})
}

// copy converts src, and stores it in a view of the same shape. Both may have any strides and addresses.
func (b *builder) copy(dst, src view) view {
	// Metal writes along the first axis whatever its stride, and Vulkan has a fast kernel for a source that is contiguous along the second.
	first := dst.innermost()
	to, from := dst.swap(0, first), src.swap(0, first)
	if second := from.innermost(); second > 1 {
		to, from = to.swap(1, second), from.swap(1, second)
	}
	b.emit(&op{name: "cpy", in: []view{from}, out: to})
	return dst
}

// converted returns a contiguous copy of v.
func (b *builder) converted(v view, f format) view { return b.copy(b.alloc(f, v.shape[:]...), v) }

// dense returns v as most kernels need it: contiguous and aligned.
func (b *builder) dense(v view) view {
	switch {
	case v.contiguous() && v.offset%alignment == 0:
		return v.as(v.shape[:]...)
	case v.format.quantized():
		return b.converted(v.reinterpret(bf16), bf16).reinterpret(v.format).as(v.shape[:]...)
	}
	return b.converted(v, v.format)
}

// unary applies a function to each element.
func (b *builder) unary(name string, x view) view { return b.call(name, x.shape, 0, b.dense(x)) }

// binary applies add, sub, mul or div. y is repeated to x's shape.
func (b *builder) binary(name string, x, y view) view { return b.call(name, x.shape, 0, x, y) }

// withNumber applies scale, norm or rms_norm.
func (b *builder) withNumber(name string, x view, number float32) view {
	apply := func(c lib.Context, in []lib.Tensor) lib.Tensor { return c.CallFloat(name, in[0], number) }
	return b.emit(&op{name: name, in: []view{b.dense(x)}, out: b.alloc(f32, x.shape[:]...), apply: apply})
}

// filled returns a tensor with one value.
func (b *builder) filled(value float32, extents ...int) view {
	out := b.alloc(f32, extents...)
	apply := func(c lib.Context, in []lib.Tensor) lib.Tensor { return c.CallFloat("fill", in[0], value) }
	return b.emit(&op{name: "fill", in: []view{out}, out: out, apply: apply}) // which takes its operand's shape
}

// repeat returns x repeated to some extents.
func (b *builder) repeat(x view, extents ...int) view {
	out := b.alloc(f32, extents...)
	apply := func(c lib.Context, in []lib.Tensor) lib.Tensor { return c.Call("repeat", in...) }
	return b.emit(&op{name: "repeat", in: []view{b.dense(x), out}, out: out, apply: apply})
}

// sumRows sums along the first axis.
func (b *builder) sumRows(x view) view {
	return b.call("sum_rows", [4]int{1, x.shape[1], x.shape[2], x.shape[3]}, 0, b.dense(x))
}

// sumColumns sums a matrix along its second axis, and returns [1, columns]. It adds halves first, so that little is transposed.
func (b *builder) sumColumns(x view) view {
	for n := x.shape[1]; n > 16 && n%2 == 0; n /= 2 {
		x = b.binary("add", x.part(1, span{0, n / 2}), x.part(1, span{n / 2, n / 2}))
	}
	return b.sumRows(x.swap(0, 1))
}

// sequence returns n numbers that rise in steps of 1.
func (b *builder) sequence(first float32, n int) view {
	return b.emit(&op{name: "arange", out: b.alloc(f32, n), apply: func(c lib.Context, _ []lib.Tensor) lib.Tensor { return c.Range(first, n) }})
}

// gather returns the rows of a matrix at some indices, in float32.
func (b *builder) gather(matrix, indices view) view {
	return b.call("get_rows", [4]int{matrix.shape[0], indices.len(), 1, 1}, 0, b.dense(matrix), indices)
}

// indices returns a constant for gather. Constants share blocks, since each upload waits for the device.
func (b *builder) indices(list []int) view {
	if b.constants == nil || b.constants.bytes+int64(4*len(list)) > int64(4*b.tile) {
		b.constants = &block{}
	}
	c := b.constants
	v := view{block: c, offset: c.bytes, format: i32}.as(len(list))
	for _, i := range list {
		c.data = binary.LittleEndian.AppendUint32(c.data, uint32(i))
	}
	c.bytes = aligned(int64(len(c.data)))
	c.data = append(c.data, make([]byte, int(c.bytes)-len(c.data))...)
	return v
}

func aligned(bytes int64) int64 { return (bytes + alignment - 1) &^ (alignment - 1) }

// widen returns a contiguous view in float32. On Vulkan, only get_rows reads every format.
func (b *builder) widen(v view) view {
	if v.format == f32 {
		return v
	}
	return b.gather(v.as(v.len()), b.filled(0, 1).reinterpret(i32)).as(v.shape[:]...)
}

// narrowInto rounds x to a contiguous view in bf16. Vulkan's own rounding carries some NaNs over into zero,
// so this restores them in float32, and then copies the upper half of each number.
func (b *builder) narrowInto(dst, x view) view {
	rounded := b.binary("add", b.widen(b.converted(x, bf16)), b.withNumber("scale", x, 0))
	b.copy(dst.as(1, x.len()), rounded.reinterpret(bf16).as(2, x.len()).part(0, span{1, 1}))
	return dst
}

func (b *builder) narrow(x view) view { return b.narrowInto(b.alloc(bf16, x.shape[:]...), x) }

// rootMean returns the root of some sums of n squares each, over n. It is never zero.
func (b *builder) rootMean(squares view, n int) view { return b.root(squares, 1/float32(n), 1e-30) }

// root returns sqrt(scale·x + bias).
func (b *builder) root(x view, scale, bias float32) view {
	return b.unary("sqrt", b.binary("add", b.withNumber("scale", x, scale), b.filled(bias, 1)))
}

// join returns tensors that differ in one axis as one.
func (b *builder) join(axis int, parts []view) view {
	if len(parts) == 1 {
		return parts[0]
	}
	shape := parts[0].shape
	for _, p := range parts[1:] {
		shape[axis] += p.shape[axis]
	}
	out, from := b.alloc(parts[0].format, shape[:]...), 0
	for _, p := range parts {
		b.copy(out.part(axis, span{from, p.shape[axis]}), p)
		from += p.shape[axis]
	}
	return out
}

// tensorsInAnOp is the most that describe takes: flash attention has four operands.
const tensorsInAnOp = 4*tensorsInAView + 1

// describe returns the op's result as a tensor of ggml's.
func (o *op) describe(c lib.Context, locate locator) lib.Tensor {
	in := make([]lib.Tensor, len(o.in), 4)
	for i, v := range o.in {
		in[i] = v.describe(c, locate)
	}
	if o.isCopy() { // whose result is a view of its destination
		t := c.Call(o.name, in[0], o.out.describe(c, locate))
		if locate != nil {
			t.PlaceView()
		}
		return t
	}
	t := o.apply(c, in)
	if locate != nil {
		t.Place(locate(o.out.block))
	}
	return t
}

// optional returns the operand at an index, or ggml's absent one.
func optional(in []lib.Tensor, i int) lib.Tensor { return slices.Concat(in, []lib.Tensor{{}})[i] }

// present drops the views that are absent.
func present(views ...view) []view {
	return slices.DeleteFunc(views, func(v view) bool { return v.block == nil })
}
