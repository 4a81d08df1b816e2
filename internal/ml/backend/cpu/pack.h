// Packing of a product's right-hand factor into panels; kernels.go gives their layout.

INLINE long padded_cols(panels b) { return (b.cols + TILE_COLS - 1) / TILE_COLS * TILE_COLS; }

INLINE loose *slot(panels b, long step, long col) {
	return (loose *)(b.words + (col / TILE_COLS * steps_of(b.depth) + step) * TILE_COLS + col % TILE_COLS);
}

// pack_square packs LANES steps of LANES rows that lie wholly inside src, whose format is dtype.
INLINE void pack_square(panels b, matrix src, long step, long col, int dtype) {
	src.dtype = dtype;
	vec square[LANES];
	UNROLL for (int i = 0; i < LANES; i++) {
		const char *p = address(src, col + i, step * PER_WORD);
		square[i] = load_whole(p, dtype == OPERAND ? F32 : dtype);
		__builtin_prefetch(p + LANES * src.stride * size_of(dtype), 0, 2); // weights come from main memory
	}
	transpose(square);
	UNROLL for (int i = 0; i < LANES; i++) *slot(b, step + i, col) = square[i];
}

// pack_edge is pack_square for any format and any place.
KERNEL void pack_edge(panels b, matrix src, long step, long col) {
	vec square[LANES];
	for (int i = 0; i < LANES; i++) square[i] = col + i < src.rows ? load_words(src, col + i, step) : splat(0);
	transpose(square);
	for (long i = 0; i < least(LANES, steps_of(b.depth) - step); i++) *slot(b, step + i, col) = square[i];
}

KERNEL void pack_transposed(panels b, matrix src) {
	for (long col = 0; col < padded_cols(b); col += LANES)
		for (long step = 0; step < steps_of(b.depth); step += LANES) {
			bool inside = col + LANES <= src.rows && (step + LANES) * PER_WORD <= src.cols;
			if (inside && src.dtype == BF16)
				pack_square(b, src, step, col, BF16);
			else if (inside && src.dtype == OPERAND)
				pack_square(b, src, step, col, OPERAND);
			else
				pack_edge(b, src, step, col);
		}
}
