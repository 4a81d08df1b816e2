//go:build amd64 || arm64

package cpu

/*
#cgo CFLAGS: -O3 -Wall
#cgo LDFLAGS: -lm
#include "kernels.h"

// Go cannot call through a C function pointer, so each kernel has a forwarder.
static void pack_transposed(const kernels *k, panels b, matrix src) { k->pack_transposed(b, src); }
static void multiply(const kernels *k, matrix c, matrix a, panels b, bool accumulate) { k->multiply(c, a, b, accumulate); }
static void sum_strips(const kernels *k, void *strips, block_sum s) { k->sum_strips(strips, s); }
static void sum_panels(const kernels *k, panels b, block_sum s) { k->sum_panels(b, s); }
static void multiply_into(const kernels *k, block_sum c, void *strips, panels b, block_sum next) { k->multiply_into(c, strips, b, next); }
static void transform(const kernels *k, squares dst, squares src, matrix by) { k->transform(dst, src, by); }
static void pack_block(const kernels *k, key_block b, matrix keys, matrix values) { k->pack_block(b, keys, values); }
static void attend(const kernels *k, softmax s, panels queries, key_block b, matrix bias, float scale, long seen) {
	k->attend(s, queries, b, bias, scale, seen);
}
static void conclude(const kernels *k, matrix dst, softmax s) { k->conclude(dst, s); }
static void attend_one(const kernels *k, softmax s, matrix query, matrix keys, matrix values, float scale) {
	k->attend_one(s, query, keys, values, scale);
}
static void convert(const kernels *k, matrix dst, matrix src) { k->convert(dst, src); }
static void activate(const kernels *k, matrix dst, matrix src, int f) { k->activate(dst, src, f); }
static void add(const kernels *k, matrix dst, matrix x, matrix y, matrix gate) { k->add(dst, x, y, gate); }
static void mul(const kernels *k, matrix dst, matrix x, matrix y) { k->mul(dst, x, y); }
static void normalize(const kernels *k, matrix dst, matrix src, matrix gain, matrix shift, float eps) {
	k->normalize(dst, src, gain, shift, eps);
}
static void rotate(const kernels *k, matrix dst, matrix src, matrix cos, matrix sin) { k->rotate(dst, src, cos, sin); }
static void spin(const kernels *k, long steps) { k->spin(steps); }
*/
import "C"

import (
	"unsafe"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// native is the kernels of one of the C files.
type native struct{ k *C.kernels }

func (n native) tile() tile {
	return tile{int(n.k.tile_rows), int(n.k.tile_cols), int(n.k.lanes), tensor.DType(n.k.operand)}
}

// c returns m for C, having checked the bounds that C cannot.
func (m matrix) c() C.matrix {
	if m.absent() {
		return C.matrix{}
	}
	_ = m.row(m.rows - 1)
	return C.matrix{
		data: (*C.char)(unsafe.Pointer(&m.data[0])), dtype: C.int(m.dtype),
		rows: C.long(m.rows), cols: C.long(m.cols), stride: C.long(m.stride),
	}
}

func (b panels) c() C.panels {
	return C.panels{words: (*C.float)(unsafe.Pointer(&b.data[0])), depth: C.long(b.depth), cols: C.long(b.cols)}
}

func (s blockSum) c() C.block_sum {
	sum := C.block_sum{of: s.of.c(), rows: C.long(s.rows), cols: C.long(s.cols), count: C.long(s.count)}
	for i, t := range s.terms {
		sum.terms[i] = C.term{row: C.long(t.row), col: C.long(t.col), sign: C.float(t.sign)}
	}
	return sum
}

// c returns s for C, as a square of the given side.
func (s squares) c(side int) C.squares {
	_ = s.at(side-1, side-1).row(s.rows - 1)
	return C.squares{first: s.matrix.c(), down: C.long(s.down), right: C.long(s.right)}
}

func (b keyBlock) c() C.key_block {
	return C.key_block{keys: unsafe.Pointer(&b.keys[0]), values: unsafe.Pointer(&b.values[0]), count: C.long(b.count)}
}

func (s softmax) c() C.softmax {
	return C.softmax{sums: s.sums.c(), top: floats(s.top), total: floats(s.total), scores: floats(tensor.Floats(s.scores))}
}

func (n native) packTransposed(b panels, src matrix) { C.pack_transposed(n.k, b.c(), src.c()) }

func (n native) multiply(c, a matrix, b panels, accumulate bool) {
	C.multiply(n.k, c.c(), a.c(), b.c(), C.bool(accumulate))
}

func (n native) sumStrips(strips []byte, s blockSum) {
	C.sum_strips(n.k, unsafe.Pointer(&strips[0]), s.c())
}

func (n native) sumPanels(b panels, s blockSum) { C.sum_panels(n.k, b.c(), s.c()) }

func (n native) multiplyInto(c blockSum, strips []byte, b panels, next blockSum) {
	C.multiply_into(n.k, c.c(), unsafe.Pointer(&strips[0]), b.c(), next.c())
}

func (n native) transform(dst, src squares, by matrix) {
	C.transform(n.k, dst.c(by.rows), src.c(by.cols), by.c())
}

func (n native) packBlock(b keyBlock, keys, values matrix) {
	C.pack_block(n.k, b.c(), keys.c(), values.c())
}

func (n native) attend(s softmax, queries panels, b keyBlock, bias matrix, scale float32, seen int) {
	C.attend(n.k, s.c(), queries.c(), b.c(), bias.c(), C.float(scale), C.long(seen))
}

func (n native) conclude(dst matrix, s softmax) { C.conclude(n.k, dst.c(), s.c()) }

func (n native) attendOne(s softmax, query, keys, values matrix, scale float32) {
	C.attend_one(n.k, s.c(), query.c(), keys.c(), values.c(), C.float(scale))
}

func (n native) convert(dst, src matrix) { C.convert(n.k, dst.c(), src.c()) }

func (n native) activate(dst, src matrix, f graph.Activation) {
	C.activate(n.k, dst.c(), src.c(), C.int(f))
}

func (n native) add(dst, x, y, gate matrix) { C.add(n.k, dst.c(), x.c(), y.c(), gate.c()) }

func (n native) mul(dst, x, y matrix) { C.mul(n.k, dst.c(), x.c(), y.c()) }

func (n native) normalize(dst, src, gain, shift matrix, eps float32) {
	C.normalize(n.k, dst.c(), src.c(), gain.c(), shift.c(), C.float(eps))
}

func (n native) rotate(dst, src, cos, sin matrix) { C.rotate(n.k, dst.c(), src.c(), cos.c(), sin.c()) }

// spin works at the processor's peak, as a yardstick for benchmarks, and returns the operations done.
func (n native) spin(steps int) int {
	C.spin(n.k, C.long(steps))
	t := n.tile()
	return 2 * steps * t.rows * t.cols * 4 / t.operand.Size()
}

func floats(x []float32) *C.float { return (*C.float)(unsafe.SliceData(x)) }
