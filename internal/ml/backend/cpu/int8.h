// Defines the function INT8_TABLE, which returns the 8-bit kernels for one instruction set.
//
// A word holds a few levels, so a quantised matrix passes for one of float32, and is packed and
// multiplied by the same code. Only the sums differ: they are integers. The including file gives:
//
//	level         the type that a level is stored in
//	LIFT          what is added to the weights' levels, if DOT wants them unsigned
//	nearest       the nearest integer to each lane
//	store_levels  stores each lane as a level
#define OPERAND F32
#define SUM bits
#include "table.h"

enum { LEVELS = 127 };
typedef int32_t integers __attribute__((vector_size(sizeof(vec))));

// peak_of returns a row's largest magnitude. Compared as integers, a NaN is the largest, and so reaches the scale.
INLINE float peak_of(matrix src, long row) {
	vec top = splat(0);
	EACH_VECTOR(src) {
		vec x = magnitude(load(src, row, col));
		top = choose((integers)x > (integers)top, x, top);
	}
	int highest = 0;
	for (int i = 1; i < LANES; i++)
		if (((integers)top)[i] > ((integers)top)[highest]) highest = i;
	return top[highest];
}

KERNEL void quantize_rows(matrix dst, matrix src, float *scales, int32_t *totals) {
	EACH_ROW(src) {
		float peak = peak_of(src, row), factor = peak > 1e-30f ? LEVELS / peak : 0;
		bits total = {0};
		EACH_VECTOR(src) {
			bits levels = (bits)nearest(load(src, row, col) * factor);
			total += levels;
			store_levels((level *)address(dst, row, 0) + col, (vec)(totals ? levels : levels + LIFT));
		}
		scales[row] = peak / LEVELS;
		for (int i = 1; i < LANES; i++) total[0] += total[i];
		if (totals) totals[row] = total[0];
	}
}

KERNEL void restore_rows(matrix dst, matrix sums, const float *scales, const int32_t *totals, matrix col_scales) {
	EACH_ROW(dst) EACH_VECTOR(dst) {
		bits sum = (bits)(*(const loose *)address(sums, row, col)) - (uint32_t)totals[row] * LIFT;
		store(dst, row, col, __builtin_convertvector((integers)sum, vec) * scales[row] * load(col_scales, 0, col));
	}
}

const int8_kernels *INT8_TABLE(void) {
	static const int8_kernels table = {sizeof(float) / sizeof(level), TABLE, quantize_rows, restore_rows};
	return &table;
}
