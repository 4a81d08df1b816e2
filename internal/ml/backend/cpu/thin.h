// Products with a few rows, which read each weight once, where it lies; thin.go gives the plan.

enum {
	THIN_ROWS = 4,
	STRETCH = 256, // values that are read from one stream before the next has its turn
	// Eight streams are the fastest on Zen 3, which has AVX2, and two on Zen 5, which has AVX-512.
	STREAMS = LANES == 16 ? 2 : 8,
	STREAM_AHEAD = 4096 / STREAMS, // bytes
};

// EACH_STREAM takes one of some rows from each stream. The streams begin `each` rows apart.
#define EACH_STREAM(rows, first, each) NO_UNROLL for (long s = 0, row = first; row < rows; s++, row += each)

// dot_stretch adds to sums the products of n stored values with so many rows of x.
INLINE void dot_stretch(int dtype, int rows, vec *sums, const float *x, long stride, const uint8_t *src, long n) {
	const int chains = THIN_ROWS / rows; // that many sums keep the adders busy
	vec part[THIN_ROWS] = {0};
	NO_UNROLL for (long col = 0; col < n; col += block_length(dtype), x += block_length(dtype), src += block_bytes(dtype)) {
		UNROLL for (int line = 0; line < block_bytes(dtype); line += 64) __builtin_prefetch(src + STREAM_AHEAD + line);
		uint8_t copy[128];
		const uint8_t *b = whole_block(src, copy, n - col, dtype);
		EACH_DECODED(b, dtype, UNROLL for (int r = 0; r < rows; r++) {
			vec *sum = part + r + i / LANES % chains;
			*sum = fmadd(values, *(const loose *)(x + r * stride + first + i), *sum);
		})
	}
	UNROLL for (int i = 0; i < THIN_ROWS; i++) sums[i % rows] += part[i];
}

INLINE void dot_as(int dtype, int rows, matrix dst, matrix x, stored w) {
	long each = (dst.cols + STREAMS - 1) / STREAMS;
	for (long first = 0; first < each; first++) {
		vec sums[STREAMS][THIN_ROWS];
		NO_UNROLL for (int s = 0; s < STREAMS; s++) UNROLL for (int r = 0; r < rows; r++) sums[s][r] = splat(0);
		for (long col = 0; col < x.cols; col += STRETCH) {
			const uint8_t *src = w.data + col / block_length(dtype) * block_bytes(dtype);
			EACH_STREAM(dst.cols, first, each)
				dot_stretch(dtype, rows, sums[s], (const float *)x.data + col, x.stride, src + row * w.row_bytes, least(STRETCH, x.cols - col));
		}
		EACH_STREAM(dst.cols, first, each)
			for (long r = 0; r < least(rows, dst.rows); r++) *(float *)address(dst, r, row) = sum_of(sums[s][r]) * (w.scales ? w.scales[row] : 1);
	}
}

// dot takes several rows at once only in bf16, since each variant adds to the time that a build takes.
KERNEL void dot(matrix dst, matrix x, stored w) {
	if (dst.rows > 1 && w.dtype == BF16) return dot_as(BF16, THIN_ROWS, dst, x, w);
	for (long row = 0; row < dst.rows; row++, dst.data = address(dst, 1, 0), x.data = address(x, 1, 0)) {
#define AS(format) case format: dot_as(format, 1, dst, x, w); break;
		switch (w.dtype) { EACH_FORMAT(AS) }
#undef AS
	}
}

// add_chunk adds to sums the products of a chunk of weights with so many rows of x, from a column on.
INLINE void add_chunk(int rows, vec *sums, matrix x, unsigned long col, vec levels) {
	UNROLL for (int r = 0; r < rows; r++) sums[r] = DOT(*(const loose *)((const level *)address(x, r, 0) + col), lifted(levels), sums[r]);
}

INLINE void dot_levels_as(int rows, matrix dst, matrix x, matrix w) {
	x.dtype = F32;
	long each = (w.rows + STREAMS - 1) / STREAMS, whole = w.cols / 64 * 64;
	for (long first = 0; first < each; first++) {
		vec sums[STREAMS][THIN_ROWS] = {0};
		for (long from = 0; from < whole; from += STRETCH) EACH_STREAM(w.rows, first, each) {
			const char *src = w.data + row * w.stride;
			vec part[THIN_ROWS] = {0};
			NO_UNROLL for (long col = from, end = least(from + STRETCH, whole); col < end; col += 64) {
				__builtin_prefetch(src + col + STREAM_AHEAD);
				UNROLL for (int i = 0; i < 64; i += CHUNK) add_chunk(rows, part, x, col + i, LOAD_LEVELS(src + col + i));
			}
			UNROLL for (int r = 0; r < rows; r++) sums[s][r] = (vec)((bits)sums[s][r] + (bits)part[r]);
		}
		EACH_STREAM(w.rows, first, each) {
			NO_UNROLL for (long col = whole; col < w.cols; col += CHUNK) add_chunk(rows, sums[s], x, col, load_edge(w, row, col));
			NO_UNROLL for (long r = 0; r < dst.rows; r++) *(uint32_t *)address(dst, r, row) = total_of((bits)sums[s][r]);
		}
	}
}

KERNEL void dot_levels(matrix dst, matrix x, matrix w) {
	_Static_assert((int)TILE_ROWS >= THIN_ROWS, "x has room for a tile's rows");
	dst.rows == 1 ? dot_levels_as(1, dst, x, w) : dot_levels_as(THIN_ROWS, dst, x, w);
}

// rotate_rows sets the float32 dst to src, rotated. It fills dst's rows to whole vectors.
KERNEL void rotate_rows(matrix dst, matrix src, long group) {
	EACH_ROW(src) rotate_row((float *)address(dst, row, 0), src, row, group);
}
