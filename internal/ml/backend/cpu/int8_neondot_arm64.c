//go:build cgo

#include "neon.h"

typedef int8_t level;
enum { LIFT = 0 };

INLINE vec dot_quads(vec x, vec w, vec sums) {
	// The intrinsic would need an attribute that GCC and Clang spell differently.
	__asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(w), "w"(x));
	return sums;
}

#define TABLE neon_dot_kernels
#define DOT dot_quads
#include "int8.h"
