// Vector primitives for NEON: 32 registers of 4 lanes. avx512.h and x86.h document them.
#include <arm_neon.h>

#include "kernels.h"

enum { LANES = 4, TILE_ROWS = 5, TILE_VECTORS = 4 }; // with six rows, GCC keeps two sums on the stack
enum { CHUNK_UNROLL = 1, PANEL_AHEAD = 1536 };
typedef float vec __attribute__((vector_size(16)));

INLINE vec splat(float x) { return vdupq_n_f32(x); }
INLINE vec fmadd(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec larger(vec a, vec b) { return vmaxq_f32(a, b); } // a NaN, if either is one
INLINE float sum_of(vec x) { return vaddvq_f32(x); }

INLINE vec load_f16(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p))); }
INLINE vec load_bf16(const void *p) { return (vec)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(p)), 16); }
INLINE void store_upper_halves(void *p, vec x) { vst1_u8(p, vreinterpret_u8_u16(vshrn_n_u32((uint32x4_t)x, 16))); }

INLINE void transpose(vec square[LANES]) {
	float32x4x2_t even = vzipq_f32(square[0], square[2]), odd = vzipq_f32(square[1], square[3]);
	UNROLL for (int i = 0; i < 2; i++) square[2 * i] = vzip1q_f32(even.val[i], odd.val[i]), square[2 * i + 1] = vzip2q_f32(even.val[i], odd.val[i]);
}

INLINE void restore_mode(unsigned long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

INLINE unsigned long flush_subnormals(void) {
	const unsigned long flush_to_zero = 1 << 24;
	unsigned long mode;
	__asm__ volatile("mrs %0, fpcr" : "=r"(mode));
	restore_mode(mode | flush_to_zero);
	return mode;
}

#define PICK_LANES(x, a, b, c, d) ((vec){x[a], x[b], x[c], x[d]})

INLINE vec nearest(vec x) { return (vec)vcvtnq_s32_f32(x); }

INLINE void store_bytes(void *p, vec x) {
	int16x4_t halves = vmovn_s32((int32x4_t)x);
	int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
	__builtin_memcpy(p, &bytes, LANES);
}

INLINE int16x4_t load_bytes_as_halves(const void *p) {
	uint32_t word;
	__builtin_memcpy(&word, p, LANES);
	return vget_low_s16(vmovl_s8(vreinterpret_s8_u32(vdup_n_u32(word))));
}

INLINE vec load_bytes(const void *p) { return (vec)vmovl_s16(load_bytes_as_halves(p)); }

INLINE float half_at(const uint8_t *p) {
	__fp16 x;
	__builtin_memcpy(&x, p, 2);
	return x;
}
