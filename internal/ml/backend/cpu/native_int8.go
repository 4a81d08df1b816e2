//go:build amd64 || arm64

package cpu

/*
#include "kernels.h"

static void widen(const int8_kernels *k, matrix dst, void *src, int dtype, long row_bytes, float *scales, long group, float *buffer) {
	k->widen(dst, src, dtype, row_bytes, scales, group, buffer);
}
static void round_rows(const int8_kernels *k, void *dst, float *scales, matrix src, long group, float *buffer) {
	k->round(dst, scales, src, group, buffer);
}
static void quantize(const int8_kernels *k, matrix dst, float *scales, float *totals, matrix src, long group, float *buffer) {
	k->quantize(dst, scales, (int32_t *)totals, src, group, buffer);
}
static void pack(const int8_kernels *k, void *panels, matrix w) { k->pack(panels, w); }
static void multiply_int8(const int8_kernels *k, matrix sums, matrix x, void *panels, bool accumulate) { k->multiply(sums, x, panels, accumulate); }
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

func (n nativeInt8) widen(dst matrix, src tensor.Tensor, buffer []float32) {
	rowBytes := src.DType.Bytes(dst.cols)
	_ = src.Data[dst.rows*rowBytes-1]
	C.widen(n.k, dst.c(), unsafe.Pointer(&src.Data[0]), C.int(src.DType), C.long(rowBytes), floats(src.Scales), C.long(src.Group), floats(buffer))
}

func (n nativeInt8) round(dst tensor.Tensor, src matrix, buffer []float32) {
	_, _ = dst.Data[src.rows*src.cols-1], dst.Scales[src.rows-1]
	C.round_rows(n.k, unsafe.Pointer(&dst.Data[0]), floats(dst.Scales), src.c(), C.long(dst.Group), floats(buffer))
}

func (n nativeInt8) quantize(dst tokens, src matrix, group int, buffer []float32) {
	C.quantize(n.k, dst.words.c(), floats(dst.scales), floats(dst.totals), src.c(), C.long(group), floats(buffer))
}

func (n nativeInt8) pack(panels []byte, w matrix) { C.pack(n.k, unsafe.Pointer(&panels[0]), w.c()) }

func (n nativeInt8) multiply(sums, x matrix, panels []byte, accumulate bool) {
	C.multiply_int8(n.k, sums.c(), x.c(), unsafe.Pointer(&panels[0]), C.bool(accumulate))
}

func (n nativeInt8) restore(dst, sums matrix, x tokens, scales, bias matrix) {
	C.restore(n.k, dst.c(), sums.c(), floats(x.scales), floats(x.totals), scales.c(), bias.c())
}

// spin is [native.spin] in 8 bits.
func (n nativeInt8) spin(steps int) int {
	C.spin_int8(n.k, C.long(steps))
	t := n.tile()
	return 2 * steps * t.rows * t.cols * t.levels
}
