// The matrix product, blocked as in Goto and van de Geijn 2008: a few rows of a wait in the
// L1 cache while the panels of b stream past them from L2.

enum {
	TILE_COLS = 2 * LANES,
	PER_WORD = OPERAND == F32 ? 1 : 2, // values in a word; a step of the product takes one word
	MAX_STEPS = 288, // a longer strip and the panels that pass it overflow an L1 cache of 32 KB
};

// The fixed distance between its rows lets the microkernel reach them all from one register.
typedef float strip[TILE_ROWS][MAX_STEPS + 16];

INLINE long steps_of(long depth) { return (depth + PER_WORD - 1) / PER_WORD; }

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
INLINE void fill_strip(strip s, matrix a, long row) {
	long steps = steps_of(a.cols), whole = a.cols / PER_WORD / LANES * LANES;
	for (long r = 0; r < TILE_ROWS; r++) {
		if (row + r >= a.rows) {
			memset(s[r], 0, steps * sizeof(float));
			continue;
		}
		// The first two loops are the last one without its branches, for the usual formats.
		const char *from = address(a, row + r, 0);
		long k = 0;
		if (a.dtype == OPERAND)
			for (; k < whole; k += LANES) *(loose *)&s[r][k] = load_whole(from + 4 * k, F32);
		else if (a.dtype == BF16)
			for (; k < whole; k += LANES) *(loose *)&s[r][k] = load_bf16(from + 2 * k);
		for (; k < steps; k += LANES) *(loose *)&s[r][k] = load_words(a, row + r, k);
	}
}

// multiply_tile is where nearly all the time goes. Its sums never leave the registers.
KERNEL __attribute__((noinline)) void multiply_tile(float *c, long stride, const strip a, const float *b, long steps, bool accumulate) {
	vec sums[TILE_ROWS][2];
	UNROLL for (int r = 0; r < TILE_ROWS; r++) UNROLL for (int j = 0; j < 2; j++) {
		sums[r][j] = splat(0);
		__builtin_prefetch(c + r * stride + j * LANES, 1);
	}
	_Pragma("GCC unroll 2") for (long k = 0; k < steps; k++, b += TILE_COLS) {
		vec left = *(const loose *)b, right = *(const loose *)(b + LANES);
		for (int line = 0; line < TILE_COLS; line += 16) __builtin_prefetch(b + 12 * TILE_COLS + line);
		UNROLL for (int r = 0; r < TILE_ROWS; r++) {
			vec x = splat(a[r][k]);
			sums[r][0] = DOT(x, left, sums[r][0]);
			sums[r][1] = DOT(x, right, sums[r][1]);
		}
	}
	UNROLL for (int r = 0; r < TILE_ROWS; r++) UNROLL for (int j = 0; j < 2; j++) {
		loose *sum = (loose *)(c + r * stride + j * LANES);
		if (accumulate) sums[r][j] = (vec)((SUM)sums[r][j] + (SUM)*sum);
		*sum = sums[r][j];
	}
}

// spin does the sums of so many steps of multiply_tile with no loads, which is the processor's peak.
KERNEL float spin(long steps) {
	vec sums[2 * TILE_ROWS], x = splat(0.5f), total = x;
	UNROLL for (int i = 0; i < TILE_ROWS; i++) sums[2 * i] = splat(i), sums[2 * i + 1] = splat(-1 - i);
	while (steps--) UNROLL for (int i = 0; i < TILE_ROWS; i++) UNROLL for (int j = 0; j < 2; j++) sums[2 * i + j] = DOT(x, x, sums[2 * i + j]);
	UNROLL for (int i = 0; i < TILE_ROWS; i++) total += sums[2 * i] * sums[2 * i + 1];
	return sum_of(total);
}

KERNEL void multiply(matrix c, matrix a, panels b, bool accumulate) {
	// Subnormal numbers, which a sharp softmax makes, take a hundred cycles each: flush them.
	unsigned mode = _mm_getcsr();
	_mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);

	strip s __attribute__((aligned(64)));
	long steps = steps_of(b.depth), count = (c.cols + TILE_COLS - 1) / TILE_COLS;
	long passes = (steps + MAX_STEPS - 1) / MAX_STEPS, each = (steps + passes - 1) / passes;
	for (long first = 0; first < steps; first += each) {
		matrix part = a;
		part.data = address(a, 0, first * PER_WORD);
		part.cols = least(each * PER_WORD, b.depth - first * PER_WORD);
		for (long row = 0; row < c.rows; row += TILE_ROWS) {
			fill_strip(s, part, row);
			for (long p = 0; p < count; p++) {
				for (long r = p; r < TILE_ROWS; r += count) prefetch(part, row + TILE_ROWS + r);
				multiply_tile((float *)address(c, row, p * TILE_COLS), c.stride, s, b.words + (p * steps + first) * TILE_COLS,
				              steps_of(part.cols), accumulate || first > 0);
			}
		}
	}
	_mm_setcsr(mode);
}
