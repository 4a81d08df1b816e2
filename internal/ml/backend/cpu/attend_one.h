// Attention for one query, which reads keys and values where they lie; thin.go gives the plan.
// Each lane has a stream of keys to itself, since their order does not matter.

#define EACH_LANE UNROLL for (int j = 0; j < LANES; j++)

// find_rows points each lane at the next row of its stream, or at the last row if it has run out.
INLINE void find_rows(const char *rows[LANES], matrix m, long first, long each) {
	EACH_LANE rows[j] = address(m, least(first + j * each, m.rows - 1), 0);
}

// fetch_share prefetches, further on in each stream, as many bytes as fall to one head.
INLINE void fetch_share(const char *const rows[LANES], long head, long bytes) {
	const long ahead = 512;
	for (long line = head * bytes; line < (head + 1) * bytes; line += 64) EACH_LANE __builtin_prefetch(rows[j] + ahead + line);
}

// EACH_PIECE runs a statement on each vector of a head, in which piece(j) is that vector of lane j's row.
#define EACH_PIECE(statement)                                                                      \
	{                                                                                              \
		long col = 0, from = head / sharing * dim * size_of(dtype);                                \
		for (; col + LANES <= dim; col += LANES, from += LANES * size_of(dtype)) {                 \
			vec piece[LANES];                                                                      \
			EACH_LANE piece[j] = load_whole(rows[j] + from, dtype);                                \
			statement;                                                                             \
		}                                                                                          \
		if (col < dim) {                                                                           \
			vec piece[LANES];                                                                      \
			for (int j = 0; j < LANES; j++) piece[j] = load_part(rows[j] + from, dtype, dim - col); \
			statement;                                                                             \
		}                                                                                          \
	}

INLINE void attend_one_as(int dtype, softmax s, matrix query, matrix keys, matrix values, float scale) {
	keys.dtype = values.dtype = query.dtype = dtype, s.sums.dtype = F32;
	long heads = query.rows, dim = query.cols, sharing = heads * dim / keys.cols, share = dim * size_of(dtype) / sharing;
	long each = (keys.rows + LANES - 1) / LANES;
	loose *scores = (loose *)s.scores; // [heads][each]
	const char *rows[LANES];

	// The sums' rows first hold the query, in float32 and in whole vectors.
	EACH_ROW(query) EACH_VECTOR(query) *(loose *)address(s.sums, row, col) = load(query, row, col);
	for (long first = 0; first < each; first++) {
		find_rows(rows, keys, first, each);
		for (long head = 0; head < heads; head++) {
			fetch_share(rows, head, share);
			const float *q = (const float *)address(s.sums, head, 0);
			vec sums[LANES] = {0}, total = splat(0);
			EACH_PIECE(EACH_LANE sums[j] = fmadd(piece[j], *(const loose *)(q + col), sums[j]))
			transpose(sums);
			EACH_LANE total += sums[j];
			scores[head * each + first] = choose(lane_numbers() * (float)each < (float)(keys.rows - first), total * scale, splat(-INFINITY));
		}
	}

	for (long head = 0; head < heads; head++) {
		loose *own = scores + head * each;
		vec highest = own[0], total = splat(0);
		for (long i = 1; i < each; i++) highest = larger(highest, own[i]);
		float top = highest[0];
		EACH_LANE top = highest[j] > top ? highest[j] : top;
		for (long i = 0; i < each; i++) total += own[i] = exp_negative(own[i] - top);
		s.top[head] = top, s.total[head] = sum_of(total);
		EACH_VECTOR(query) *(loose *)address(s.sums, head, col) = splat(0);
	}

	for (long first = 0; first < each; first++) {
		find_rows(rows, values, first, each);
		for (long head = 0; head < heads; head++) {
			fetch_share(rows, head, share);
			float *sums = (float *)address(s.sums, head, 0);
			vec weights[LANES];
			EACH_LANE weights[j] = splat(s.scores[(head * each + first) * LANES + j]);
			EACH_PIECE(vec sum = splat(0); EACH_LANE sum = fmadd(piece[j], weights[j], sum); *(loose *)(sums + col) += sum)
		}
	}
}

KERNEL void attend_one(softmax s, matrix query, matrix keys, matrix values, float scale) {
	unsigned long mode = flush_subnormals();
	keys.dtype == F32 ? attend_one_as(F32, s, query, keys, values, scale) : attend_one_as(BF16, s, query, keys, values, scale);
	restore_mode(mode);
}
