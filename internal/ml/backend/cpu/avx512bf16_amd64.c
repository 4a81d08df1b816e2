//go:build cgo

#define TARGET "avx512f,avx512bf16"
#include "avx512.h"

// dot_pairs adds to each lane of c the products of the two bf16 values in that lane of a and b.
INLINE vec dot_pairs(vec a, vec b, vec c) { return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b); }

#define TABLE avx512_bf16_kernels
#define OPERAND BF16
#define DOT dot_pairs
#include "table.h"
