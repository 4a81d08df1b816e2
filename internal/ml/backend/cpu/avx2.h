// Vector primitives for AVX2: 16 registers of 8 lanes. avx512.h documents them.
#include "x86.h"

enum { LANES = 8, CHUNK_UNROLL = LANES, PANEL_AHEAD = 0 };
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

// transpose turns the four quarters where they lie, and then swaps two of them.
INLINE void transpose(vec square[LANES]) {
	UNROLL for (vec *x = square; x < square + LANES; x += 4) {
		vec a = _mm256_unpacklo_ps(x[0], x[1]), b = _mm256_unpacklo_ps(x[2], x[3]);
		vec c = _mm256_unpackhi_ps(x[0], x[1]), d = _mm256_unpackhi_ps(x[2], x[3]);
		x[0] = _mm256_shuffle_ps(a, b, 0x44), x[1] = _mm256_shuffle_ps(a, b, 0xee);
		x[2] = _mm256_shuffle_ps(c, d, 0x44), x[3] = _mm256_shuffle_ps(c, d, 0xee);
	}
	UNROLL for (int i = 0; i < 4; i++) {
		vec upper = square[i], lower = square[i + 4];
		square[i] = _mm256_permute2f128_ps(upper, lower, 0x20), square[i + 4] = _mm256_permute2f128_ps(upper, lower, 0x31);
	}
}

#define PICK_LANES(x, a, b, c, d) ((vec)_mm256_permute_ps(x, _MM_SHUFFLE(d, c, b, a)))

INLINE vec nearest(vec x) { return (vec)_mm256_cvtps_epi32(x); }
INLINE __m128i narrow(vec x) { return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1)); }
INLINE void store_bytes(void *p, vec x) { _mm_storel_epi64(p, _mm_packs_epi16(narrow(x), narrow(x))); }
INLINE vec load_bytes(const void *p) { return (vec)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p)); }
INLINE __m128i load_bytes_as_halves(const void *p) { return _mm_cvtepi8_epi16(_mm_loadl_epi64(p)); }
