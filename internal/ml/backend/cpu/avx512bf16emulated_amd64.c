//go:build cgo

#define TARGET "avx512f"
#include "avx512.h"

INLINE vec upper(vec x) { return (vec)_mm512_and_si512((__m512i)x, _mm512_set1_epi32(~0xffff)); }
INLINE vec lower(vec x) { return (vec)_mm512_slli_epi32((__m512i)x, 16); }

// dot_pairs is VDPBF16PS as Intel's manual defines it: the odd element's product, then the even one's.
INLINE vec dot_pairs(vec a, vec b, vec c) { return fmadd(lower(a), lower(b), fmadd(upper(a), upper(b), c)); }

#define TABLE avx512_bf16_emulated_kernels
#define OPERAND BF16
#define DOT dot_pairs
#include "table.h"
