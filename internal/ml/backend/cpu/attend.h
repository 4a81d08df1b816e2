// The kernels of attention; attention.go gives the plan.

// One key's scores, or one step's weights, for a panel of queries.
typedef loose panel_row[TILE_VECTORS];
#define ACROSS_PANEL UNROLL for (int j = 0; j < TILE_VECTORS; j++)

// words_down returns a vector of words that run down the columns of m from the given step, with zeros past its edges.
INLINE vec words_down(matrix m, long step, long col) {
	long row = step * PER_WORD;
	vec first = row < m.rows ? load(m, row, col) : splat(0);
	if (OPERAND == F32) return first;
	return pair(round_bf16(first), row + 1 < m.rows ? round_bf16(load(m, row + 1, col)) : splat(0));
}

KERNEL void pack_block(key_block b, matrix keys, matrix values) {
	for (long row = 0; row < b.count; row += TILE_ROWS) fill_strip((chunk *)b.keys + row / TILE_ROWS * chunks_of(keys.cols), keys, row);

	chunk *strips = b.values;
	long chunks = chunks_of(b.count), rows = (values.cols + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS;
	for (long i = 0; i < chunks; i++)
		for (long col = 0; col < rows; col += LANES) {
			vec square[LANES];
			for (int k = 0; k < LANES; k++) square[k] = words_down(values, i * LANES + k, col);
			transpose(square);
			for (long r = col; r < least(col + LANES, rows); r++) *(loose *)strips[r / TILE_ROWS * chunks + i][r % TILE_ROWS] = square[r - col];
		}
}

// multiply_strips multiplies so many rows, which are packed already, by one panel.
INLINE void multiply_strips(float *c, long stride, const chunk *a, long rows, const loose *panel, long depth, bool accumulate) {
	for (long row = 0; row < rows; row += TILE_ROWS, a += chunks_of(depth))
		multiply_tile(&(tile_product){c + row * stride, stride, a, panel, steps_of(depth), accumulate}, TILE_COLS);
}

// add_bias sets a panel's scores to scores·scale + bias.
INLINE void add_bias(panel_row *scores, matrix bias, long first, float scale) {
	for (long j = 0, query = first; j < TILE_VECTORS; j++, query += LANES) EACH_VECTOR(bias) {
		vec square[LANES];
		for (int i = 0; i < LANES; i++) square[i] = query + i < bias.rows ? load(bias, query + i, col) : splat(0);
		transpose(square);
		for (long i = 0; i < least(LANES, bias.cols - col); i++) scores[col + i][j] = fmadd(scores[col + i][j], splat(scale), square[i]);
	}
}

// hide_later scales a panel's scores, and hides all but so many keys from its first query, and one more from each next one.
INLINE void hide_later(float *scores, long keys, long seen, float scale) {
	for (long i = 0; i < keys; i++, scores += TILE_COLS)
		for (long query = 0; query < TILE_COLS; query++) scores[query] = i < seen + query ? scores[query] * scale : -INFINITY;
}

// weigh turns a panel's scores into weights in place, as the words of a panel, and rescales its queries' state to match.
INLINE void weigh(softmax s, long first, long keys, float scale) {
	panel_row *scores = (panel_row *)s.scores;
	loose *top = (loose *)(s.top + first), *total = (loose *)(s.total + first);
	vec highest[TILE_VECTORS], added[TILE_VECTORS], fade[TILE_VECTORS];
	ACROSS_PANEL highest[j] = top[j], added[j] = splat(0);
	for (long i = 0; i < keys; i++) ACROSS_PANEL highest[j] = larger(highest[j], scores[i][j] *= scale);

	for (long i = 0; i < keys; i += PER_WORD) ACROSS_PANEL {
		vec weight = exp_negative(scores[i][j] - highest[j]);
		added[j] += weight;
		if (OPERAND == BF16) {
			vec next = i + 1 < keys ? exp_negative(scores[i + 1][j] - highest[j]) : splat(0);
			added[j] += next;
			weight = pair((vec)((bits)weight + 0x8000), (vec)((bits)next + 0x8000)); // may lose a NaN, but the total keeps it
		}
		scores[i / PER_WORD][j] = weight;
	}

	ACROSS_PANEL {
		fade[j] = exp_negative(top[j] - highest[j]);
		top[j] = highest[j];
		total[j] = fmadd(total[j], fade[j], added[j]);
	}
	EACH_ROW(s.sums) ACROSS_PANEL ((loose *)address(s.sums, row, first))[j] *= fade[j];
}

KERNEL void attend(softmax s, panels queries, key_block b, matrix bias, float scale, long seen) {
	unsigned long mode = flush_subnormals();
	for (long first = 0; first < queries.cols; first += TILE_COLS) {
		multiply_strips(s.scores, TILE_COLS, b.keys, b.count, slot(queries, 0, first), queries.depth, false);
		bool masked = seen + first < b.count;
		if (masked) hide_later(s.scores, b.count, seen + first, scale);
		if (bias.data) add_bias((panel_row *)s.scores, bias, first, scale);
		weigh(s, first, b.count, masked || bias.data ? 1 : scale);
		multiply_strips((float *)address(s.sums, 0, first), s.sums.stride, b.values, queries.depth, (loose *)s.scores, b.count, true);
	}
	restore_mode(mode);
}

KERNEL void conclude(matrix dst, softmax s) {
	for (long query = 0; query < dst.rows; query += LANES) {
		vec factor = 1 / *(loose *)(s.total + query);
		EACH_VECTOR(dst) {
			vec square[LANES];
			for (int i = 0; i < LANES; i++) square[i] = col + i < dst.cols ? load_whole(address(s.sums, col + i, query), F32) * factor : splat(0);
			transpose(square);
			for (long i = 0; i < least(LANES, dst.rows - query); i++) store(dst, query + i, col, square[i]);
		}
	}
}
