//go:build cgo

#define TARGET "avx512f,avx512bw,avx512vl,avx512vnni,f16c"
#include "avx512.h"

typedef int8_t level;
enum { LIFT = 128 };

INLINE vec dot_quads(vec x, vec w, vec sums) {
	// With an intrinsic, GCC copies the sums to other registers and back.
	__asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(w), "v"(x));
	return sums;
}

#define TABLE avx512_vnni_kernels
#define DOT dot_quads
#include "int8.h"
