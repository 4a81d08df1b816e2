// The kernels of Strassen's products; strassen.go gives the plan. They work in float32, on whole vectors.

// sum_terms writes the sum of so many rows, whose format is dtype, as vectors that lie pitch apart.
INLINE void sum_terms(loose *dst, long pitch, const char *const *from, const vec *signs, int count, int dtype, long cols, long ahead) {
	for (long at = 0; at < cols * size_of(dtype); at += LANES * size_of(dtype), dst += pitch) {
		vec sum = splat(0);
		UNROLL for (int i = 0; i < count; i++) {
			sum = fmadd(signs[i], load_whole(from[i] + at, dtype), sum);
			__builtin_prefetch(from[i] + at + ahead, 0, 2);
		}
		*dst = sum;
	}
}

// sum_row writes a row of s in that way, and prefetches a later one.
INLINE void sum_row(loose *dst, long pitch, const block_sum *s, long row) {
	const char *from[MAX_TERMS];
	vec signs[MAX_TERMS];
	int count = 0, dtype = s->of.dtype;
	for (const term *t = s->terms; t < s->terms + s->count; t++)
		if (row < s->rows && t->row + row < s->of.rows) from[count] = address(s->of, t->row + row, t->col), signs[count++] = splat(t->sign);
	long ahead = 2 * s->of.stride * size_of(dtype);

	// Each usual case gets a loop without branches.
	UNROLL for (int n = 1; n <= MAX_TERMS; n++) UNROLL for (int format = F32; format <= BF16; format++)
		if (count == n && dtype == format) return sum_terms(dst, pitch, from, signs, n, format, s->cols, ahead);
	sum_terms(dst, pitch, from, signs, count, dtype, s->cols, ahead);
}

KERNEL void sum_strips(void *strips, block_sum s) {
	for (long row = 0; row < s.rows; row += TILE_ROWS)
		for (long r = 0; r < TILE_ROWS; r++) sum_row((loose *)strips + row * (s.cols / LANES) + r, TILE_ROWS, &s, row + r);
}

KERNEL void sum_panels(panels b, block_sum s) {
	// Each row lands where its squares of the panel will be, and then the squares are turned.
	for (long col = 0; col < b.cols; col += LANES) {
		loose *corner = slot(b, 0, col);
		for (long i = 0; i < LANES; i++) sum_row(corner + i * TILE_VECTORS, LANES * TILE_VECTORS, &s, col + i);
		for (long step = 0; step < b.depth; step += LANES, corner += LANES * TILE_VECTORS) {
			vec square[LANES];
			UNROLL for (int i = 0; i < LANES; i++) square[i] = corner[i * TILE_VECTORS];
			transpose(square);
			UNROLL for (int i = 0; i < LANES; i++) corner[i * TILE_VECTORS] = square[i];
		}
	}
}

// A tile_update adds one tile of a·b to several places.
typedef struct {
	const chunk *a;
	const loose *b;
	long chunks, count, stride;
	struct {
		float *corner, sign;
		long rows; // that exist
	} targets[MAX_TERMS];
	range soon, later; // bytes that the caller will want
} tile_update;

// update_vectors prefetches a little with each chunk: first the targets, and then the caller's bytes.
INLINE void update_vectors(const tile_update *u, long col, int width) {
	vec sums[TILE_ROWS][TILE_VECTORS];
	EACH_SUM(width) sums[r][j] = splat(0);
	const chunk *a = u->a, *end = a + u->chunks;
	const loose *b = u->b + col / LANES;
	for (long i = 0; i < u->count; i++) {
		const float *row = u->targets[i].corner + col;
		NO_UNROLL for (long r = 0; r < TILE_ROWS && a < end; r++, row += u->stride, a++, b += LANES * TILE_VECTORS) {
			__builtin_prefetch(row, 0, 2), __builtin_prefetch(row + width * LANES - 1, 0, 2);
			multiply_chunk(sums, width, *a, b);
		}
	}
	for (range soon = u->soon, later = u->later; a < end; a++, b += LANES * TILE_VECTORS) {
		if (soon.from < soon.to) __builtin_prefetch((void *)soon.from, 0, 2), soon.from += 64;
		if (later.from < later.to) __builtin_prefetch((void *)later.from, 0, 2), later.from += 64;
		multiply_chunk(sums, width, *a, b);
	}
	for (long i = 0, stride = u->stride; i < u->count; i++) {
		float *corner = u->targets[i].corner + col;
		long rows = u->targets[i].rows;
		vec sign = splat(u->targets[i].sign);
		EACH_SUM(width) if (r < rows) {
			loose *sum = (loose *)(corner + r * stride) + j;
			*sum = fmadd(sign, sums[r][j], *sum);
		}
	}
}

_Static_assert(TILE_VECTORS <= 4, "update_tile has no case for more");

// update_tile works on a whole tile, or on the first so many columns.
KERNEL __attribute__((noinline)) void update_tile(const tile_update *u, long cols) {
	if (cols >= TILE_COLS) return update_vectors(u, 0, TILE_VECTORS);
	if (cols >= 2 * LANES) update_vectors(u, 0, 2);
	if (cols / LANES % 2) update_vectors(u, cols - LANES, 1);
}

INLINE range bytes_of_term(const block_sum *s, long i, long row) {
	uintptr_t from = (uintptr_t)address(s->of, s->terms[i].row + row, s->terms[i].col);
	return (range){from, from + s->cols * size_of(s->of.dtype)};
}

KERNEL void multiply_into(block_sum c, const void *strips, panels b, block_sum next) {
	unsigned long mode = flush_subnormals();
	tile_update u = {.a = strips, .chunks = b.depth / LANES, .count = c.count, .stride = c.of.stride};
	long share = u.chunks * sizeof(chunk) / (padded_cols(b) / TILE_COLS), fetched = 0;
	for (long row = 0; row < c.rows; row += TILE_ROWS, u.a += u.chunks) {
		u.soon.to = (uintptr_t)(u.a + u.chunks);
		for (long col = 0; col < b.cols; col += TILE_COLS, fetched++) {
			u.b = slot(b, 0, col);
			for (int i = 0; i < c.count; i++) {
				term t = c.terms[i];
				u.targets[i].corner = (float *)c.of.data + (t.row + row) * c.of.stride + t.col + col;
				u.targets[i].sign = t.sign;
				u.targets[i].rows = least(c.rows, c.of.rows - t.row) - row;
			}
			// Each tile fetches its share of the next strip, and a row of one of next's terms.
			u.soon = (range){u.soon.to, u.soon.to + share};
			u.later = fetched < next.count * next.rows ? bytes_of_term(&next, fetched % next.count, fetched / next.count) : (range){0};
			update_tile(&u, b.cols - col);
		}
	}
	restore_mode(mode);
}
