// Loads, stores and functions of whole vectors, for any instruction set.
#include <string.h>

typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));
typedef float loose __attribute__((vector_size(sizeof(vec)), aligned(1), may_alias)); // at any address

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE long size_of(int dtype) { return dtype == F32 ? 4 : 2; }
INLINE char *address(matrix m, long row, long col) { return m.data + (row * m.stride + col) * size_of(m.dtype); }

#define EACH_ROW(m) for (long row = 0; row < (m).rows; row++)
#define EACH_VECTOR(m) for (long col = 0; col < (m).cols; col += LANES)

// choose takes a's lanes where mask, the result of a comparison, is true, and b's elsewhere.
#define choose(mask, a, b) ((vec)(((bits)(mask) & (bits)(a)) | (~(bits)(mask) & (bits)(b))))

INLINE vec lane_numbers(void) {
	static const float index[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
	return *(const loose *)index;
}

// first_lanes keeps n lanes of x, and clears the others.
INLINE vec first_lanes(vec x, long n) { return n >= LANES ? x : choose(lane_numbers() < splat(n), x, splat(0)); }

// round_bf16 leaves the nearest bf16 value in the upper half of each lane.
INLINE vec round_bf16(vec x) {
	bits b = (bits)x;
	return choose(x == x, b + 0x7fff + (b >> 16 & 1), b | 0x400000);
}

// pair makes words of the upper halves of two vectors' lanes.
INLINE vec pair(vec first, vec second) { return (vec)((bits)first >> 16 | ((bits)second & 0xffff0000)); }

INLINE vec load_whole(const void *p, int dtype) {
	return dtype == F32 ? (vec)*(const loose *)p : dtype == BF16 ? load_bf16(p) : load_f16(p);
}

INLINE void store_whole(void *p, int dtype, vec x) {
	if (dtype == F32)
		*(loose *)p = x;
	else
		store_upper_halves(p, round_bf16(x));
}

// The ends of rows are rare. Out of line, their calls to memcpy cost the loops no registers.
KERNEL __attribute__((noinline, cold)) vec load_part(const void *p, int dtype, long n) {
	char lanes[sizeof(vec)] = {0};
	if (n > 0) memcpy(lanes, p, n * size_of(dtype));
	return load_whole(lanes, dtype);
}

KERNEL __attribute__((noinline, cold)) void store_part(void *p, int dtype, long n, vec x) {
	char lanes[sizeof(vec)];
	store_whole(lanes, dtype, x);
	memcpy(p, lanes, n * size_of(dtype));
}

// load returns a vector of a row from col on, with zeros past the row's end.
INLINE vec load(matrix m, long row, long col) {
	const char *p = address(m, row, col);
	return col + LANES <= m.cols ? load_whole(p, m.dtype) : load_part(p, m.dtype, m.cols - col);
}

// store is the reverse of load. It writes nothing past the row's end.
INLINE void store(matrix m, long row, long col, vec x) {
	if (col + LANES <= m.cols)
		store_whole(address(m, row, col), m.dtype, x);
	else
		store_part(address(m, row, col), m.dtype, m.cols - col, x);
}

typedef struct {
	uintptr_t from, to;
} range;

// bytes_of returns those of a row, or none if there is no such row.
INLINE range bytes_of(matrix m, long row) {
	return row < m.rows ? (range){(uintptr_t)address(m, row, 0), (uintptr_t)address(m, row, m.cols)} : (range){0};
}

// prefetch asks for some bytes to be brought to the L2 cache.
INLINE void prefetch(range bytes) {
	for (uintptr_t p = bytes.from; p < bytes.to; p += 64) __builtin_prefetch((void *)p, 0, 2);
}

// exp_negative is e^x for x <= 0, to a few units in the last place. It stops falling at
// e^-80, safely above the subnormal numbers, and keeps a NaN.
INLINE vec exp_negative(vec x) {
	const float rounder = 0x1.8p23f + 127; // adding it leaves the biased exponent in the low bits
	x = larger(splat(-80), x);
	vec shifted = fmadd(x, splat(1.44269504f), splat(rounder)), n = shifted - rounder;
	// x = n·ln 2 + r, with ln 2 in two parts so that the first product is exact.
	vec r = fmadd(n, splat(-1.42860682e-6f), fmadd(n, splat(-0x1.62e4p-1f), x));
	vec taylor = splat(1.f / 720);
	static const float terms[] = {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
	UNROLL for (int i = 0; i < 6; i++) taylor = fmadd(taylor, r, splat(terms[i]));
	return taylor * (vec)((bits)shifted << 23);
}

INLINE vec magnitude(vec x) { return (vec)((bits)x & 0x7fffffff); }

// gated is x times the sigmoid of z.
INLINE vec gated(vec x, vec z) {
	vec e = exp_negative(-magnitude(z));
	return choose(z < 0, x * e, x) / (1 + e);
}

INLINE vec gelu_tanh(vec x) { return gated(x, x * fmadd(x * x, splat(0.0713548163f), splat(1.59576912f))); }

// gelu takes erfc from Abramowitz and Stegun 7.1.26, which is good to 1.5e-7.
INLINE vec gelu(vec x) {
	vec z = magnitude(x) * 0.707106781f, t = 1 / fmadd(z, splat(0.3275911f), splat(1));
	vec series = splat(1.061405429f);
	static const float terms[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
	UNROLL for (int i = 0; i < 4; i++) series = fmadd(series, t, splat(terms[i]));
	vec tail = 0.5f * t * series * exp_negative(-z * z);
	return x * choose(x < 0, tail, 1 - tail);
}
