//go:build cgo

#define TARGET "avx2,fma,f16c"
#include "avx2.h"

enum { TILE_ROWS = 4, TILE_VECTORS = 3 }; // the fewest loads for twelve sums

// The tile takes all sixteen registers. With an intrinsic, GCC moves the sums among them and spills some.
INLINE vec fmadd_in_place(vec a, vec b, vec c) {
	__asm__("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
	return c;
}

#define TABLE avx2_kernels
#define OPERAND F32
#define DOT fmadd_in_place
#include "table.h"
