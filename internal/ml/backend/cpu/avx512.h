// Vector primitives for AVX-512F: 32 registers of 16 lanes.
#include "x86.h"

enum { LANES = 16, TILE_ROWS = 6, TILE_VECTORS = 4 };
enum { CHUNK_UNROLL = 1, PANEL_AHEAD = 1536 }; // see multiply_chunk
typedef float vec __attribute__((vector_size(64)));

INLINE vec splat(float x) { return _mm512_set1_ps(x); }
INLINE vec fmadd(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec larger(vec a, vec b) { return _mm512_max_ps(a, b); } // b, if either is a NaN
INLINE float sum_of(vec x) { return _mm512_reduce_add_ps(x); }

INLINE vec load_f16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
INLINE vec load_bf16(const void *p) { return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)), 16); }

// store_upper_halves stores the upper 16 bits of each lane.
INLINE void store_upper_halves(void *p, vec x) {
	_mm256_storeu_si256(p, _mm512_cvtepi32_epi16(_mm512_srli_epi32((__m512i)x, 16)));
}

// zip interleaves the lanes of a and b.
INLINE void zip(vec a, vec b, vec *first, vec *second) {
	__m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
	*first = _mm512_permutex2var_ps(a, order, b);
	*second = _mm512_permutex2var_ps(a, _mm512_add_epi32(order, _mm512_set1_epi32(8)), b);
}

// transpose turns a square of words. Each perfect shuffle rotates the bits of (row, lane) by one.
INLINE void transpose(vec square[LANES]) {
	UNROLL for (int round = 1; round < LANES; round *= 2) {
		vec next[LANES];
		UNROLL for (int i = 0; i < LANES / 2; i++) zip(square[i], square[i + LANES / 2], &next[2 * i], &next[2 * i + 1]);
		UNROLL for (int i = 0; i < LANES; i++) square[i] = next[i];
	}
}

// PICK_LANES reorders each four lanes, and PICK_QUADS the four groups of four.
#define PICK_LANES(x, a, b, c, d) ((vec)_mm512_permute_ps(x, _MM_SHUFFLE(d, c, b, a)))
#define PICK_QUADS(x, a, b, c, d) ((vec)_mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(d, c, b, a)))

// nearest gives the bits of an integer in each lane, store_bytes stores those as int8, and load_bytes is its reverse.
INLINE vec nearest(vec x) { return (vec)_mm512_cvtps_epi32(x); }
INLINE void store_bytes(void *p, vec x) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8((__m512i)x)); }
INLINE vec load_bytes(const void *p) { return (vec)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }
INLINE __m256i load_bytes_as_halves(const void *p) { return _mm256_cvtepi8_epi16(_mm_loadu_si128(p)); }
