//go:build cgo

// NEON without the dot product.
#include "neon.h"

typedef int8_t level;
enum { LIFT = 0 };

// A token's levels stop at -127, so two products fit 16 bits.
INLINE vec dot_quads(vec x, vec w, vec sums) {
	int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)w)), high = vmull_high_s8((int8x16_t)x, (int8x16_t)w);
	return (vec)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
}

#define TABLE neon_int8_kernels
#define DOT dot_quads
#include "int8.h"
