// Vector primitives for AVX2: 16 registers of 8 lanes. avx512.h documents them.
#include "x86.h"

enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2 };
typedef float vec __attribute__((vector_size(32)));

INLINE vec splat(float x) { return _mm256_set1_ps(x); }
INLINE vec fmadd(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec larger(vec a, vec b) { return _mm256_max_ps(a, b); }

INLINE float sum_of(vec x) {
	x += _mm256_permute2f128_ps(x, x, 1);
	x += _mm256_permute_ps(x, 0x4e);
	return x[0] + x[1];
}

INLINE vec load_f16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
INLINE vec load_bf16(const void *p) { return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(p)), 16); }

INLINE void store_upper_halves(void *p, vec x) {
	__m256i halves = _mm256_srli_epi32((__m256i)x, 16);
	_mm_storeu_si128(p, _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

INLINE void zip(vec a, vec b, vec *first, vec *second) {
	vec low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
	*first = _mm256_permute2f128_ps(low, high, 0x20);
	*second = _mm256_permute2f128_ps(low, high, 0x31);
}
