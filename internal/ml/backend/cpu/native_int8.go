//go:build amd64 || arm64

package cpu

/*
#include "kernels.h"

static void widen(const int8_kernels *k, matrix dst, stored src, float *buffer) { k->widen(dst, src, buffer); }
static void rotate_rows(const int8_kernels *k, matrix dst, matrix src, long group) { k->rotate(dst, src, group); }
static void dot(const int8_kernels *k, matrix dst, matrix x, stored w) { k->dot(dst, x, w); }
static void round_rows(const int8_kernels *k, void *dst, float *scales, matrix src, long group, float *buffer) {
	k->round(dst, scales, src, group, buffer);
}
static void quantize(const int8_kernels *k, matrix dst, float *scales, float *totals, matrix src, long group, float *buffer) {
	k->quantize(dst, scales, (int32_t *)totals, src, group, buffer);
}
static void pack(const int8_kernels *k, void *panels, matrix w) { k->pack(panels, w); }
static void multiply_int8(const int8_kernels *k, matrix sums, matrix x, void *panels, bool accumulate, matrix next) {
	k->multiply(sums, x, panels, accumulate, next);
}
static void dot_levels(const int8_kernels *k, matrix sums, matrix x, matrix w) { k->dot_levels(sums, x, w); }
static void restore(const int8_kernels *k, matrix dst, matrix sums, float *scales, float *totals, matrix col_scales, matrix bias) {
	k->restore(dst, sums, scales, (int32_t *)totals, col_scales, bias);
}
static void spin_int8(const int8_kernels *k, long steps) { k->spin(steps); }
*/
import "C"

import (
	"unsafe"

	"cosmos/internal/ml/tensor"
)

// nativeInt8 is the 8-bit kernels of one of the C files.
type nativeInt8 struct{ k *C.int8_kernels }

func (n nativeInt8) tile() int8Tile {
	return int8Tile{tile{int(n.k.tile_rows), int(n.k.tile_cols), int(n.k.lanes), tensor.F32}, int(n.k.levels)}
}

// stored returns weights [rows, cols] for C, having checked the bounds that C cannot.
func stored(w tensor.Tensor, rows, cols int) C.stored {
	rowBytes := w.DType.Bytes(cols)
	_ = w.Data[rows*rowBytes-1]
	return C.stored{data: (*C.uint8_t)(&w.Data[0]), dtype: C.int(w.DType), row_bytes: C.long(rowBytes), group: C.long(w.Group), scales: floats(w.Scales)}
}

func (n nativeInt8) widen(dst matrix, src tensor.Tensor, buffer []float32) {
	C.widen(n.k, dst.c(), stored(src, dst.rows, dst.cols), floats(buffer))
}

func (n nativeInt8) rotate(dst, src matrix, group int) {
	C.rotate_rows(n.k, dst.c(), src.c(), C.long(group))
}

func (n nativeInt8) dot(dst, x matrix, w tensor.Tensor) {
	C.dot(n.k, dst.c(), x.c(), stored(w, dst.cols, x.cols))
}

func (n nativeInt8) round(dst tensor.Tensor, src matrix, buffer []float32) {
	_, _ = dst.Data[src.rows*src.cols-1], dst.Scales[src.rows-1]
	C.round_rows(n.k, unsafe.Pointer(&dst.Data[0]), floats(dst.Scales), src.c(), C.long(dst.Group), floats(buffer))
}

func (n nativeInt8) quantize(dst tokens, src matrix, group int, buffer []float32) {
	C.quantize(n.k, dst.words.c(), floats(dst.scales), floats(dst.totals), src.c(), C.long(group), floats(buffer))
}

func (n nativeInt8) pack(panels []byte, w matrix) { C.pack(n.k, unsafe.Pointer(&panels[0]), w.c()) }

func (n nativeInt8) multiply(sums, x matrix, panels []byte, accumulate bool, next matrix) {
	C.multiply_int8(n.k, sums.c(), x.c(), unsafe.Pointer(&panels[0]), C.bool(accumulate), next.c())
}

func (n nativeInt8) dotLevels(sums, x, w matrix) { C.dot_levels(n.k, sums.c(), x.c(), w.c()) }

func (n nativeInt8) restore(dst, sums matrix, x tokens, scales, bias matrix) {
	C.restore(n.k, dst.c(), sums.c(), floats(x.scales), floats(x.totals), scales.c(), bias.c())
}

// spin is [native.spin] in 8 bits.
func (n nativeInt8) spin(steps int) int {
	C.spin_int8(n.k, C.long(steps))
	t := n.tile()
	return 2 * steps * t.rows * t.cols * t.levels
}
