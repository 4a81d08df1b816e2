//go:build cgo

#define TARGET "avx2,fma,f16c"
#include "avx2.h"

enum { TILE_ROWS = 6, TILE_VECTORS = 2 }; // leaves dot_pairs a register

// AVX2's product of bytes saturates, so levels are stored in 16 bits.
typedef int16_t level;
enum { LIFT = 0 };

INLINE vec nearest(vec x) { return (vec)_mm256_cvtps_epi32(x); }

INLINE void store_levels(level *p, vec x) {
	_mm_storeu_si128((void *)p, _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1)));
}

// dot_pairs adds to each lane of c the products of the two levels of a and of b.
INLINE vec dot_pairs(vec a, vec b, vec c) {
	// With an intrinsic for the sum, GCC copies each one to another register and back.
	__asm__("vpaddd %1, %0, %0" : "+x"(c) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
	return c;
}

#define TABLE avx2_pair_kernels
#define INT8_TABLE avx2_int8_kernels
#define DOT dot_pairs
#include "int8.h"
