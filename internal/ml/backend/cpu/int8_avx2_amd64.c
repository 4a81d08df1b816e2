//go:build cgo

#define TARGET "avx2,fma,f16c"
#include "avx2.h"

enum { TILE_ROWS = 6, TILE_VECTORS = 2 }; // leaves dot_pairs a register

// AVX2's product of bytes saturates, so levels are widened to 16 bits.
typedef int16_t level;
enum { LIFT = 0 };

INLINE vec dot_pairs(vec x, vec w, vec sums) {
	// With intrinsics, GCC copies the sums to other registers and back.
	vec products;
	__asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(w), "x"(x));
	return sums;
}

#define TABLE avx2_int8_kernels
#define DOT dot_pairs
#define LOAD_LEVELS(p) (vec) _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)(p)))
#define STORE_LEVELS(p, x) _mm_storeu_si128((void *)(p), narrow(x))
#include "int8.h"
