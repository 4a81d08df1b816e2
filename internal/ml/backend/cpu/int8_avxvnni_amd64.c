//go:build cgo

// VNNI on AVX2's registers, as in Intel's desktop processors.
#define TARGET "avx2,fma,f16c"
#include "avx2.h"

enum { TILE_ROWS = 6, TILE_VECTORS = 2 };

typedef int8_t level;
enum { LIFT = 128 };

INLINE vec dot_quads(vec x, vec w, vec sums) {
	__asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(w), "x"(x));
	return sums;
}

#define TABLE avx_vnni_kernels
#define DOT dot_quads
#include "int8.h"
