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

// rotate_row puts a row of src, rotated, in the buffer, where it may lie already.
INLINE void rotate_row(float *buffer, matrix src, long row, long group) {
	static const float by_lane[16] = {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1};
	float norm = group ? 1 / sqrtf(group) : 1;
	long stride = 4;
	EACH_VECTOR(src) {
		vec x = load(src, row, col) * norm;
		if (group) { BUTTERFLY_WITHIN(PICK_LANES, x, *(const loose *)by_lane); }
#ifdef PICK_QUADS
		if (group > 4) { BUTTERFLY_WITHIN(PICK_QUADS, x, ((vec){1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1})); }
		stride = 16;
#endif
		*(loose *)(buffer + col) = x;
	}
	for (; stride < group; stride *= 4)
		for (float *first = buffer; first < buffer + src.cols; first += 4 * stride)
			if (stride < LANES)
				BUTTERFLY(quad, first, stride)
			else
				for (float *x = first; x < first + stride; x += LANES) BUTTERFLY(loose, x, stride)
}
