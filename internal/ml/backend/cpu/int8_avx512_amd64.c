//go:build cgo

// AVX-512 without VNNI. As with AVX2, levels are widened to 16 bits.
#define TARGET "avx512f,avx512bw,avx512vl,f16c"
#include "avx512.h"

typedef int16_t level;
enum { LIFT = 0 };

INLINE vec dot_pairs(vec x, vec w, vec sums) {
	vec products;
	__asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sums), "=v"(products) : "v"(w), "v"(x));
	return sums;
}

#define TABLE avx512_int8_kernels
#define DOT dot_pairs
#define LOAD_LEVELS(p) (vec) _mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)(p)))
#define STORE_LEVELS(p, x) _mm256_storeu_si256((void *)(p), _mm512_cvtepi32_epi16((__m512i)(x)))
#include "int8.h"
