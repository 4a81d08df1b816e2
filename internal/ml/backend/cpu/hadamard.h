// tensor.Rotate, with its sums in the same order, on a row that is padded to whole vectors.
#include <math.h>

typedef float quad __attribute__((vector_size(16), may_alias));

// BUTTERFLY combines four vectors of any type.
#define BUTTERFLY(type, x, stride)                                                                          \
	{                                                                                                       \
		type *a = (type *)(x), *b = (type *)(x + stride), *c = (type *)(x + 2 * stride), *d = (type *)(x + 3 * stride); \
		type s = *a + *b, t = *c + *d, u = *a - *b, v = *c - *d;                                            \
		*a = s + v, *b = s - v, *c = t + u, *d = t - u;                                                     \
	}

// BUTTERFLY_WITHIN combines the four parts of x that pick reorders. It goes from (a, b, c, d) to (s, u, t, v), and on from there.
#define BUTTERFLY_WITHIN(pick, x, signs)                        \
	x = fmadd(pick(x, 1, 1, 3, 3), signs, pick(x, 0, 0, 2, 2)); \
	x = fmadd(pick(x, 3, 3, 1, 1), signs, pick(x, 0, 0, 2, 2))

// rotate_span puts n values, rotated, in the buffer, where they may lie already.
INLINE void rotate_span(float *buffer, const char *src, int dtype, long n, long group) {
	static const float by_lane[16] = {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1};
	float norm = group ? 1 / sqrtf(group) : 1;
	long stride = 4;
	NO_UNROLL for (long col = 0; col < n; col += LANES, src += LANES * size_of(dtype)) {
		__builtin_prefetch(src + 2048);
		vec x = (col + LANES <= n ? load_whole(src, dtype) : load_part(src, dtype, n - col)) * norm;
		if (group) { BUTTERFLY_WITHIN(PICK_LANES, x, *(const loose *)by_lane); }
#ifdef PICK_QUADS
		if (group > 4) { BUTTERFLY_WITHIN(PICK_QUADS, x, ((vec){1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1})); }
		stride = 16;
#endif
		*(loose *)(buffer + col) = x;
	}
	for (; stride < group; stride *= 4)
		for (float *first = buffer; first < buffer + n; first += 4 * stride)
			if (stride < LANES)
				BUTTERFLY(quad, first, stride)
			else
				for (float *x = first; x < first + stride; x += LANES) BUTTERFLY(loose, x, stride)
}

// rotate_row is rotate_span for a row of src. It takes the usual groups one at a time, so that the next arrives meanwhile.
KERNEL void rotate_row(float *buffer, matrix src, long row, long group) {
	if (group != 256 || src.dtype == F16) return rotate_span(buffer, address(src, row, 0), src.dtype, src.cols, group);
	for (long col = 0; col < src.cols; col += 256)
		if (src.dtype == F32)
			rotate_span(buffer + col, address(src, row, col), F32, 256, 256);
		else
			rotate_span(buffer + col, address(src, row, col), BF16, 256, 256);
}
