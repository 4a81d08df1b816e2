// Defines the function TABLE, which returns the 8-bit kernels for one instruction set. The including file gives:
//
//	level  the type that a level is widened to for the product
//	LIFT   what is added to the weights' levels, if DOT wants them unsigned
//	DOT    adds to each lane of its third operand the products of the levels in that lane of the others: a token's, and the weights'
#include "vector.h"

typedef int32_t integers __attribute__((vector_size(sizeof(vec))));

#include "hadamard.h"
#include "widen.h"

enum { PER_WORD = 4 / sizeof(level), CHUNK = LANES * PER_WORD, TILE_COLS = TILE_VECTORS * LANES };

// Where a level is wider than a byte, the including file also says how to load a chunk from bytes, and to store each lane as a level.
#ifndef LOAD_LEVELS
#define LOAD_LEVELS(p) (*(const loose *)(p))
#define STORE_LEVELS store_bytes
#endif

INLINE vec lifted(vec levels) { return (vec)((bits)levels ^ LIFT * 0x01010101u); }

INLINE uint32_t total_of(bits x) {
	uint32_t sum = 0;
	for (int i = 0; i < LANES; i++) sum += x[i];
	return sum;
}

// peak_of returns a row's largest magnitude. Compared as integers, a NaN is the largest, and so reaches the scale.
INLINE float peak_of(const float *values, long n) {
	int32_t top = 0;
	for (long i = 0; i < n; i++) {
		int32_t x;
		memcpy(&x, values + i, 4);
		top = (x & INT32_MAX) > top ? x & INT32_MAX : top;
	}
	float peak;
	memcpy(&peak, &top, 4);
	return peak;
}

// prepare_row rotates a row into the buffer, sets its scale, and returns the factor that turns its values into levels.
INLINE float prepare_row(float *buffer, float *scale, matrix src, long row, long group) {
	rotate_row(buffer, src, row, group);
	float peak = peak_of(buffer, src.cols);
	*scale = peak / 127;
	return peak > 1e-30f ? 127 / peak : 0;
}

KERNEL void round_rows(int8_t *dst, float *scales, matrix src, long group, float *buffer) {
	EACH_ROW(src) {
		float factor = prepare_row(buffer, scales + row, src, row, group);
		EACH_VECTOR(src) store_bytes((int8_t *)buffer + col, nearest(*(const loose *)(buffer + col) * factor));
		memcpy(dst + row * src.cols, buffer, src.cols);
	}
}

KERNEL void quantize(matrix dst, float *scales, int32_t *totals, matrix src, long group, float *buffer) {
	memset(buffer + src.cols, 0, (dst.cols * PER_WORD - src.cols) * sizeof(float));
	EACH_ROW(src) {
		float factor = prepare_row(buffer, scales + row, src, row, group);
		level *levels = (level *)address(dst, row, 0);
		bits total = {0};
		for (long col = 0; col < dst.cols * PER_WORD; col += LANES) {
			vec x = nearest(*(const loose *)(buffer + col) * factor);
			total += (bits)x;
			STORE_LEVELS(levels + col, x);
		}
		totals[row] = total_of(total);
	}
}

// load_edge is LOAD_LEVELS with zeros past the end of w.
KERNEL __attribute__((noinline, cold)) vec load_edge(matrix w, long row, long col) {
	int8_t levels[CHUNK] = {0};
	if (row < w.rows) memcpy(levels, w.data + row * w.stride + col, least(CHUNK, w.cols - col));
	return LOAD_LEVELS(levels);
}

// pack gives panels the layout that kernels.go describes.
KERNEL void pack(float *panels, matrix w) {
	long steps = (w.cols + CHUNK - 1) / CHUNK * LANES, rows = (w.rows + TILE_COLS - 1) / TILE_COLS * TILE_COLS;
	for (long row = 0; row < rows; row += LANES)
		for (long step = 0, col = 0; step < steps; step += LANES, col += CHUNK) {
			vec square[LANES];
			if (row + LANES <= w.rows && col + CHUNK <= w.cols)
				UNROLL for (int i = 0; i < LANES; i++) {
					const char *p = w.data + (row + i) * w.stride + col;
					square[i] = LOAD_LEVELS(p);
					__builtin_prefetch(p + LANES * w.stride, 0, 2); // weights come from main memory
				}
			else
				UNROLL for (int i = 0; i < LANES; i++) square[i] = load_edge(w, row + i, col);
			transpose(square);
			float *to = panels + (row / TILE_COLS * steps + step) * TILE_COLS + row % TILE_COLS;
			UNROLL for (int i = 0; i < LANES; i++) *(loose *)(to + i * TILE_COLS) = lifted(square[i]);
		}
}

#define EACH_SUM UNROLL for (int r = 0; r < TILE_ROWS; r++) UNROLL for (int j = 0; j < TILE_VECTORS; j++)

// multiply_tile is where nearly all the time goes. It reads its rows of x where they lie, and prefetches the next tile's.
KERNEL __attribute__((noinline)) void multiply_tile(float *c, long c_stride, const float *x, long stride, const loose *b, long steps, bool accumulate) {
	vec sums[TILE_ROWS][TILE_VECTORS];
	EACH_SUM sums[r][j] = splat(0);
	for (const float *end = x + steps; x < end;) {
		UNROLL for (int r = 0; r < TILE_ROWS; r++) __builtin_prefetch(x + (TILE_ROWS + r) * stride, 0, 2);
		NO_UNROLL for (long k = 0; k < LANES; k += CHUNK_UNROLL)
			UNROLL for (int i = 0; i < CHUNK_UNROLL; i++, x++, b += TILE_VECTORS) {
				if (PANEL_AHEAD) UNROLL for (int line = 0; line < TILE_VECTORS * sizeof(vec); line += 64) __builtin_prefetch((const char *)b + PANEL_AHEAD + line);
				vec row[TILE_VECTORS];
				UNROLL for (int j = 0; j < TILE_VECTORS; j++) row[j] = b[j];
				EACH_SUM sums[r][j] = DOT(splat(x[r * stride]), row[j], sums[r][j]);
			}
	}
	EACH_SUM {
		loose *sum = (loose *)(c + r * c_stride) + j;
		*sum = accumulate ? (vec)((bits)sums[r][j] + (bits)*sum) : sums[r][j];
	}
}

KERNEL void multiply(matrix sums, matrix x, const float *panels, bool accumulate, matrix next) {
	for (long row = 0; row < sums.rows; row += TILE_ROWS)
		for (long col = 0; col < sums.cols; col += TILE_COLS) {
			for (long r = row; r < least(row + TILE_ROWS, next.rows); r++)
				prefetch((range){(uintptr_t)address(next, r, col), (uintptr_t)address(next, r, col + TILE_COLS)});
			multiply_tile((float *)address(sums, row, col), sums.stride, (const float *)address(x, row, 0), x.stride,
				(const loose *)(panels + col * x.cols), x.cols, accumulate);
		}
}

INLINE void restore_as(int dtype, matrix dst, matrix sums, const float *scales, const int32_t *totals, matrix col_scales, matrix bias) {
	dst.dtype = dtype, sums.dtype = col_scales.dtype = F32;
	EACH_ROW(dst) {
		float scale = scales[row];
		uint32_t lift = (uint32_t)totals[row] * LIFT;
		EACH_VECTOR(dst) {
			vec sum = __builtin_convertvector((integers)((bits)(*(const loose *)address(sums, row, col)) - lift), vec);
			store(dst, row, col, fmadd(sum * scale, load(col_scales, 0, col), bias.data ? load(bias, 0, col) : splat(0)));
		}
	}
}

KERNEL void restore(matrix dst, matrix sums, const float *scales, const int32_t *totals, matrix col_scales, matrix bias) {
	if (dst.dtype == F32)
		restore_as(F32, dst, sums, scales, totals, col_scales, bias);
	else
		restore_as(BF16, dst, sums, scales, totals, col_scales, bias);
}

// spin does the sums of so many steps of multiply_tile with no loads, which is the processor's peak.
KERNEL float spin(long steps) {
	vec sums[TILE_ROWS][TILE_VECTORS], x = splat(steps), total = x;
	EACH_SUM sums[r][j] = splat(r * TILE_VECTORS + j);
	while (steps--) EACH_SUM sums[r][j] = DOT(x, x, sums[r][j]);
	EACH_SUM total = DOT(sums[r][j], x, total);
	return sum_of(total);
}

#include "thin.h"

const int8_kernels *TABLE(void) {
	static const int8_kernels table = {
		TILE_ROWS, TILE_COLS, LANES, PER_WORD, widen, rotate_rows, dot, round_rows, quantize, pack, multiply, dot_levels, restore, spin,
	};
	return &table;
}
