// The decoders of stored weights, a block at a time. tensor/blocks.go describes the formats.
// Those that have no blocks of their own are taken 32 values at a time.

INLINE long block_length(int dtype) { return dtype >= Q4_K ? 256 : 32; }

// A run is the values of a block that share some bytes.
INLINE long run_length(int dtype) { return dtype == Q6_K ? 128 : dtype >= Q4_K ? 64 : 32; }

INLINE long block_bytes(int dtype) {
	static const short bytes[] = {[F32] = 128, 64, 64, [I8] = 32, 32, 32, [Q4_0] = 18, 20, 22, 24, 34, [Q4_K] = 144, 176, 210};
	return bytes[dtype];
}

#define EACH_FORMAT(do) \
	do(F32) do(BF16) do(F16) do(I8) do(F8E4M3) do(F8E5M2) do(Q4_0) do(Q4_1) do(Q5_0) do(Q5_1) do(Q8_0) do(Q4_K) do(Q5_K) do(Q6_K)

INLINE integers bytes_at(const void *p) { return (integers)load_bytes(p); }
INLINE vec as_floats(integers x) { return __builtin_convertvector(x, vec); }

// part_factors gives the 16 factors of a K format: a step for each 16 values, or 8 steps and 8 offsets for each 32.
INLINE void part_factors(float factors[16], const uint8_t *b, int dtype) {
	if (dtype == Q6_K) UNROLL for (int i = 0; i < 16; i += LANES) *(loose *)(factors + i) = as_floats(bytes_at(b + 192 + i)) * half_at(b + 208);
	if (dtype == Q4_K || dtype == Q5_K) {
		typedef uint32_t words __attribute__((vector_size(16), aligned(1), may_alias));
		words w = *(const words *)b; // four bytes at a time: the halves, and then the factors
		words low = (words){w[1], w[3], w[2], w[3]} >> (words){0, 0, 0, 4}, high = (words){w[1], w[1], w[2], w[2]};
		words small = (low & 0x0f0f0f0f) | (high >> (words){0, 2, 0, 2} & 0x30303030);
		UNROLL for (int i = 0; i < 16; i += LANES) {
			vec unit = choose(lane_numbers() + (float)i < 8, splat(half_at(b)), splat(-half_at(b + 2)));
			*(loose *)(factors + i) = as_floats(bytes_at((const char *)&small + i)) * unit;
		}
	}
	__asm__("" : "+m"(*(float(*)[16])factors)); // a splat from memory is free, and one from a register is not
}

// nibble_levels returns the levels from i on of a block of 32, with their fifth bits if it has them.
INLINE vec nibble_levels(const uint8_t *nibbles, const uint8_t *fifths, int i, int zero) {
	integers levels = bytes_at(nibbles + i % 16) >> i / 16 * 4 & 15;
	if (fifths) {
		int32_t all;
		memcpy(&all, fifths, 4);
		bits own = ((bits){0} + 1) << (__builtin_convertvector(lane_numbers(), bits) + i);
		levels |= ((own & (uint32_t)all) == own) & 16;
	}
	return as_floats(levels - zero);
}

// decode_fp8 goes by way of fp16, of which E5M2 is the upper half. E4M3 lies a bit lower, has a bias that is 8 less, and one NaN.
INLINE vec decode_fp8(const uint8_t *p, bool e4m3) {
	typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
	halves h = (halves)load_bytes_as_halves(p);
	h = e4m3 ? (h << 7 & 0xbf80) | (halves)((h & 0x7f) == 0x7f) : h << 8;
	return e4m3 ? load_f16(&h) * 256 : load_f16(&h);
}

// decode returns the values from i on of one of a block's runs.
INLINE vec decode(const uint8_t *b, const float *factors, int dtype, long run, int i) {
	int part = i / 32, within = i % 32;
	switch (dtype) {
	case I8: return as_floats(bytes_at(b + i));
	case F8E4M3: return decode_fp8(b + i, true);
	case F8E5M2: return decode_fp8(b + i, false);
	case Q4_0: return nibble_levels(b + 2, NULL, i, 8) * half_at(b);
	case Q4_1: return fmadd(nibble_levels(b + 4, NULL, i, 0), splat(half_at(b)), splat(half_at(b + 2)));
	case Q5_0: return nibble_levels(b + 6, b + 2, i, 16) * half_at(b);
	case Q5_1: return fmadd(nibble_levels(b + 8, b + 4, i, 0), splat(half_at(b)), splat(half_at(b + 2)));
	case Q8_0: return as_floats(bytes_at(b + 2 + i)) * half_at(b);
	case Q4_K:
	case Q5_K: {
		integers levels = bytes_at(b + (dtype == Q4_K ? 16 : 48) + 32 * run + within) >> 4 * part & 15;
		if (dtype == Q5_K) levels |= (integers)((bits)bytes_at(b + 16 + within) << 4 >> (int)(2 * run + part) & 16);
		return fmadd(as_floats(levels), splat(factors[2 * run + part]), splat(factors[8 + 2 * run + part]));
	}
	case Q6_K: {
		integers low = bytes_at(b + 64 * run + part % 2 * 32 + within) >> part / 2 * 4 & 15;
		integers high = (integers)((bits)bytes_at(b + 128 + 32 * run + within) << 4 >> 2 * part & 48);
		return as_floats((low | high) - 32) * factors[8 * run + i / 16];
	}
	default: return load_whole(b + i * size_of(dtype), dtype);
	}
}

// EACH_DECODED runs a statement on each vector of the block at b, whose values are those from first + i on.
#define EACH_DECODED(b, dtype, statement)                                              \
	{                                                                                  \
		float factors[16];                                                             \
		if (dtype >= Q4_K) part_factors(factors, b, dtype);                            \
		NO_UNROLL for (long first = 0; first < block_length(dtype); first += run_length(dtype)) \
			_Pragma("GCC unroll 32") for (int i = 0; i < run_length(dtype); i += LANES) {                \
				vec values = decode(b, factors, dtype, first / run_length(dtype), i);  \
				statement;                                                             \
			}                                                                          \
	}

KERNEL __attribute__((noinline, cold)) const uint8_t *padded(uint8_t copy[128], const uint8_t *b, long bytes) {
	return memcpy(memset(copy, 0, 128), b, bytes);
}

// whole_block returns b or, if the row ends within so many values, a copy that is padded with zeros.
INLINE const uint8_t *whole_block(const uint8_t *b, uint8_t copy[128], long left, int dtype) {
	return dtype >= Q4_0 || left >= 32 ? b : padded(copy, b, left * (block_bytes(dtype) / 32));
}

INLINE void decode_row_as(int dtype, float *dst, const uint8_t *src, long n) {
	for (long col = 0; col < n; col += block_length(dtype), src += block_bytes(dtype)) {
		uint8_t copy[128];
		const uint8_t *restrict b = whole_block(src, copy, n - col, dtype);
		EACH_DECODED(b, dtype, *(loose *)(dst + col + first + i) = values)
	}
}

KERNEL void decode_row(float *restrict dst, const uint8_t *restrict src, long n, int dtype) {
#define AS(format) case format: decode_row_as(format, dst, src, n); break;
	switch (dtype) { EACH_FORMAT(AS) }
#undef AS
}

KERNEL void widen(matrix dst, stored src, float *buffer) {
	matrix values = {(char *)buffer, F32, 1, dst.cols, 0};
	EACH_ROW(dst) {
		decode_row(buffer, src.data + row * src.row_bytes, dst.cols, src.dtype);
		if (src.scales) EACH_VECTOR(dst) *(loose *)(buffer + col) *= src.scales[row];
		if (src.group) rotate_row(buffer, values, 0, src.group);
		EACH_VECTOR(dst) store(dst, row, col, *(const loose *)(buffer + col));
	}
}
