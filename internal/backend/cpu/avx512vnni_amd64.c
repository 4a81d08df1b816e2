//go:build cgo

// The 8-bit kernels. Four values fill a word, so a quantised matrix passes for one of float32,
// and is packed and multiplied by the same code. Only the sums differ: they are integers.
#define TARGET "avx512f,avx512vnni"
#include "avx512.h"

// dot_quads adds to each lane of c the products of the four signed bytes of a and the four unsigned ones of b.
INLINE vec dot_quads(vec a, vec b, vec c) { return (vec)_mm512_dpbusd_epi32((__m512i)c, (__m512i)b, (__m512i)a); }

#define TABLE avx512_vnni_kernels
#define OPERAND F32
#define DOT dot_quads
#define SUM bits
#include "table.h"

enum { LEVELS = 127, LIFT = 128 };

KERNEL void quantize_rows(matrix dst, matrix src, float *scales, int32_t *totals) {
	EACH_ROW(src) {
		// Compared as integers, a NaN is the largest, and so reaches the scale.
		__m512i top = _mm512_setzero_si512(), total = top;
		EACH_VECTOR(src) top = _mm512_max_epu32(top, (__m512i)magnitude(load(src, row, col)));
		float highest = ((vec)_mm512_set1_epi32(_mm512_reduce_max_epu32(top)))[0];
		float factor = highest > 1e-30f ? LEVELS / highest : 0;
		EACH_VECTOR(src) {
			__m512i levels = _mm512_cvtps_epi32(load(src, row, col) * factor);
			total = _mm512_add_epi32(total, levels);
			levels = _mm512_add_epi32(levels, _mm512_set1_epi32(totals ? 0 : LIFT));
			_mm_storeu_si128((void *)(address(dst, row, 0) + col), _mm512_cvtepi32_epi8(levels));
		}
		scales[row] = highest / LEVELS;
		if (totals) totals[row] = _mm512_reduce_add_epi32(total);
	}
}

KERNEL void restore_rows(matrix dst, matrix sums, const float *scales, const int32_t *totals, matrix col_scales) {
	EACH_ROW(dst) EACH_VECTOR(dst) {
		bits sum = (bits)(*(const loose *)address(sums, row, col)) - (uint32_t)totals[row] * LIFT;
		store(dst, row, col, _mm512_cvtepi32_ps((__m512i)sum) * scales[row] * load(col_scales, 0, col));
	}
}

const int8_kernels *avx512_vnni_int8_kernels(void) {
	static const int8_kernels table = {quantize_rows, restore_rows};
	return &table;
}
