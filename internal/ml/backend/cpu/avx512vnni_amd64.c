//go:build cgo

#define TARGET "avx512f,avx512vnni"
#include "avx512.h"

typedef int8_t level;
enum { LIFT = 128 };

INLINE vec nearest(vec x) { return (vec)_mm512_cvtps_epi32(x); }
INLINE void store_levels(level *p, vec x) { _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8((__m512i)x)); }

// dot_quads adds to each lane of c the products of the four signed bytes of a and the four unsigned ones of b.
INLINE vec dot_quads(vec a, vec b, vec c) { return (vec)_mm512_dpbusd_epi32((__m512i)c, (__m512i)b, (__m512i)a); }

#define TABLE avx512_vnni_kernels
#define INT8_TABLE avx512_vnni_int8_kernels
#define DOT dot_quads
#include "int8.h"
