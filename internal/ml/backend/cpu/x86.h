// What AVX2 and AVX-512 share.
#include <immintrin.h>

#include "kernels.h"

// Subnormal numbers, which a sharp softmax makes, take a hundred cycles each. It returns the mode to restore.
INLINE unsigned long flush_subnormals(void) {
	unsigned mode = _mm_getcsr();
	_mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
	return mode;
}

INLINE void restore_mode(unsigned long mode) { _mm_setcsr(mode); }

// half_at returns the fp16 value at any address.
#define half_at(p) _cvtsh_ss((p)[0] | (p)[1] << 8)
