// The matrix product, blocked as in Goto and van de Geijn 2008: a few rows of a wait in the
// L1 cache while the panels of b stream past them from L2.

enum {
	TILE_COLS = TILE_VECTORS * LANES,
	PER_WORD = OPERAND == F32 ? 1 : 2, // values in a word; a step of the product takes one word
	MAX_STEPS = 288, // with more, the panels of one pass outgrow the L2 cache
};

// A strip is TILE_ROWS rows of the left-hand factor, as a series of chunks.
typedef float chunk[TILE_ROWS][LANES] __attribute__((may_alias));

INLINE long steps_of(long depth) { return (depth + PER_WORD - 1) / PER_WORD; }
INLINE long chunks_of(long depth) { return (steps_of(depth) + LANES - 1) / LANES; }

// load_words returns a vector of a row's words from the given one on, with zeros past its end.
INLINE vec load_words(matrix m, long row, long word) {
	long col = word * PER_WORD;
	if (OPERAND == F32) return load(m, row, col);
	if (m.dtype == BF16 && col + 2 * LANES <= m.cols) return *(const loose *)address(m, row, col);
	char words[sizeof(vec)];
	store_whole(words, BF16, load(m, row, col));
	store_whole(words + sizeof(vec) / 2, BF16, load(m, row, col + LANES));
	return *(const loose *)words;
}

// fill_strip copies rows of a from the given one on, with zeros below the last.
INLINE void fill_strip(chunk *s, matrix a, long row) {
	long chunks = chunks_of(a.cols), whole = a.cols / PER_WORD / LANES;
	for (long r = 0; r < TILE_ROWS; r++) {
		// The two loops in the middle are the last one without its branches, for the usual formats.
		const char *from = address(a, row + r, 0);
		long i = 0;
		if (row + r >= a.rows)
			for (; i < chunks; i++) *(loose *)s[i][r] = splat(0);
		else if (a.dtype == OPERAND)
			for (; i < whole; i++) *(loose *)s[i][r] = load_whole(from + i * sizeof(vec), F32);
		else if (a.dtype == BF16)
			for (; i < whole; i++) *(loose *)s[i][r] = load_bf16(from + i * sizeof(vec) / 2);
		for (; i < chunks; i++) *(loose *)s[i][r] = load_words(a, row + r, i * LANES);
	}
}

#define EACH_SUM(width) UNROLL for (int r = 0; r < TILE_ROWS; r++) UNROLL for (int j = 0; j < (width); j++)

// multiply_step adds step k of a chunk, times one row of a panel, to a tile.
INLINE void multiply_step(vec sums[TILE_ROWS][TILE_VECTORS], int width, const chunk a, long k, const loose *b) {
	if (PANEL_AHEAD) UNROLL for (int line = 0; line < width * sizeof(vec); line += 64) __builtin_prefetch((const char *)b + PANEL_AHEAD + line);
	vec row[TILE_VECTORS];
	UNROLL for (int j = 0; j < width; j++) row[j] = b[j];
	EACH_SUM(width) sums[r][j] = DOT(splat(a[r][k]), row[j], sums[r][j]);
}

// multiply_chunk takes all the steps of a chunk. Where another thread shares the core, every instruction saved is time saved,
// so AVX2 unrolls it and leaves prefetching the panel to the processor. Unrolled, AVX-512's overflows the cache of decoded instructions.
INLINE void multiply_chunk(vec sums[TILE_ROWS][TILE_VECTORS], int width, const chunk a, const loose *b) {
	NO_UNROLL for (long k = 0; k < LANES; k += CHUNK_UNROLL)
		UNROLL for (int i = 0; i < CHUNK_UNROLL; i++, b += TILE_VECTORS) multiply_step(sums, width, a, k + i, b);
}

// A tile_product is one tile of c = a·b, or c += a·b.
typedef struct {
	float *c;
	long stride;
	const chunk *a;
	const loose *b;
	long steps;
	bool accumulate;
	range next; // bytes that the caller will want soon
} tile_product;

// multiply_vectors is where nearly all the time goes. Its sums never leave the registers.
// It prefetches a little with each chunk, since a burst would stall it.
INLINE void multiply_vectors(tile_product p, int width) {
	vec sums[TILE_ROWS][TILE_VECTORS];
	EACH_SUM(width) sums[r][j] = splat(0);
	for (long i = 0; i < p.steps / LANES; i++, p.a++, p.b += LANES * TILE_VECTORS) {
		if (i < TILE_ROWS) UNROLL for (int line = 0; line < width * LANES; line += 16) __builtin_prefetch(p.c + i * p.stride + line, 1);
		if (p.next.from < p.next.to) __builtin_prefetch((void *)p.next.from, 0, 2), p.next.from += 64;
		multiply_chunk(sums, width, *p.a, p.b);
	}
	NO_UNROLL for (long k = 0; k < p.steps % LANES; k++, p.b += TILE_VECTORS) multiply_step(sums, width, *p.a, k, p.b);
	EACH_SUM(width) {
		loose *sum = (loose *)(p.c + r * p.stride) + j;
		if (p.accumulate) sums[r][j] += *sum;
		*sum = sums[r][j];
	}
}

// multiply_tile works on the first half of a tile if that covers the columns wanted.
KERNEL __attribute__((noinline)) void multiply_tile(const tile_product *p, long cols) {
	if (cols > TILE_VECTORS / 2 * LANES)
		multiply_vectors(*p, TILE_VECTORS);
	else
		multiply_vectors(*p, TILE_VECTORS / 2);
}

// spin does the sums of so many steps of multiply_tile with no loads, which is the processor's peak.
KERNEL float spin(long steps) {
	vec sums[TILE_ROWS][TILE_VECTORS], x = splat(0.5f), total = x;
	EACH_SUM(TILE_VECTORS) sums[r][j] = splat(r * TILE_VECTORS + j);
	while (steps--) EACH_SUM(TILE_VECTORS) sums[r][j] = DOT(x, x, sums[r][j]);
	EACH_SUM(TILE_VECTORS) total = DOT(sums[r][j], x, total);
	return sum_of(total);
}

KERNEL void multiply(matrix c, matrix a, panels b, bool accumulate) {
	unsigned long mode = flush_subnormals();
	chunk s[MAX_STEPS / LANES] __attribute__((aligned(64)));
	long steps = steps_of(b.depth), count = (c.cols + TILE_COLS - 1) / TILE_COLS;
	long passes = (steps + MAX_STEPS - 1) / MAX_STEPS, each = (steps + passes - 1) / passes;
	for (long first = 0; first < steps; first += each) {
		matrix part = a;
		part.data = address(a, 0, first * PER_WORD);
		part.cols = least(each * PER_WORD, b.depth - first * PER_WORD);
		for (long row = 0; row < c.rows; row += TILE_ROWS) {
			fill_strip(s, part, row);
			for (long p = 0; p < count; p++) {
				// Each tile fetches one row of the next strip, so with few tiles some rows are left over.
				for (long r = p + count; r < TILE_ROWS; r += count) prefetch(bytes_of(part, row + TILE_ROWS + r));
				tile_product tile = {
					(float *)address(c, row, p * TILE_COLS), c.stride, s, (const loose *)(b.words + (p * steps + first) * TILE_COLS),
					steps_of(part.cols), accumulate || first > 0, bytes_of(part, p < TILE_ROWS ? row + TILE_ROWS + p : a.rows),
				};
				multiply_tile(&tile, c.cols - p * TILE_COLS);
			}
		}
	}
	restore_mode(mode);
}
