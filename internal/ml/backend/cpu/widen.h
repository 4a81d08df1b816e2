// The decoders of quantized weights. tensor/blocks.go describes the formats. The compiler vectorises these loops.

INLINE void decode_nibbles(float *restrict dst, const uint8_t *restrict nibbles, const uint8_t *fifths, float d, int zero, float offset) {
	uint32_t high = 0;
	if (fifths) memcpy(&high, fifths, 4);
	NO_UNROLL for (int i = 0; i < 16; i++) {
		dst[i] = d * ((int)((nibbles[i] & 15) | (high >> i & 1) << 4) - zero) + offset;
		dst[16 + i] = d * ((int)(nibbles[i] >> 4 | (high >> 16 >> i & 1) << 4) - zero) + offset;
	}
}

INLINE void decode_k(float *restrict dst, const uint8_t *restrict b, const uint8_t *restrict fifths, const uint8_t *restrict nibbles) {
	const uint8_t *factors = b + 4;
	UNROLL for (int part = 0; part < 8; part++) {
		int of_step = part < 4 ? factors[part] & 63 : (factors[part + 4] & 15) | factors[part - 4] >> 6 << 4;
		int of_least = part < 4 ? factors[part + 4] & 63 : factors[part + 4] >> 4 | factors[part] >> 6 << 4;
		float step = half_at(b) * of_step, offset = half_at(b + 2) * of_least;
		NO_UNROLL for (int i = 0; i < 32; i++)
			dst[32 * part + i] = step * ((nibbles[part / 2 * 32 + i] >> part % 2 * 4 & 15) | (fifths ? (fifths[i] >> part & 1) << 4 : 0)) - offset;
	}
}

INLINE void decode_q6k(float *restrict dst, const uint8_t *restrict b) {
	UNROLL for (int part = 0; part < 16; part++) {
		int side = part / 8, quarter = part / 2 % 4;
		const uint8_t *lows = b + 64 * side + part % 4 * 16, *highs = b + 128 + 32 * side + part % 2 * 16;
		float step = half_at(b + 208) * (int8_t)b[192 + part];
		NO_UNROLL for (int i = 0; i < 16; i++)
			dst[16 * part + i] = step * (((lows[i] >> quarter / 2 * 4 & 15) | (highs[i] >> 2 * quarter & 3) << 4) - 32);
	}
}

INLINE void decode_bytes(float *restrict dst, const uint8_t *restrict levels, long n, float d) {
	NO_UNROLL for (long i = 0; i < n; i++) dst[i] = d * (int8_t)levels[i];
}

// decode_fp8 goes by way of fp16, of which E5M2 is the upper half. E4M3 lies a bit lower, has a bias that is 8 less, and one NaN.
INLINE void decode_fp8(float *restrict dst, const uint8_t *restrict codes, long n, bool e4m3) {
	uint16_t halves[256] = {0};
	for (long from = 0; from < n; from += 256) {
		long count = least(256, n - from);
		for (long i = 0; i < count; i++) {
			uint16_t code = codes[from + i];
			halves[i] = !e4m3 ? code << 8 : (code & 0x7f) == 0x7f ? 0x7e00 : (code & 0x80) << 8 | (code & 0x7f) << 7;
		}
		for (long i = 0; i < count; i += LANES) *(loose *)(dst + from + i) = load_f16(halves + i) * (e4m3 ? 256.f : 1.f);
	}
}

#define EACH_BLOCK(length, bytes) for (float *end = dst + n; dst < end; dst += length, b += bytes)

KERNEL void decode_row(float *dst, const uint8_t *b, long n, int dtype) {
	switch (dtype) {
	case I8: decode_bytes(dst, b, n, 1); break;
	case F8E4M3: decode_fp8(dst, b, n, true); break;
	case F8E5M2: decode_fp8(dst, b, n, false); break;
	case Q4_0: EACH_BLOCK(32, 18) decode_nibbles(dst, b + 2, NULL, half_at(b), 8, 0); break;
	case Q4_1: EACH_BLOCK(32, 20) decode_nibbles(dst, b + 4, NULL, half_at(b), 0, half_at(b + 2)); break;
	case Q5_0: EACH_BLOCK(32, 22) decode_nibbles(dst, b + 6, b + 2, half_at(b), 16, 0); break;
	case Q5_1: EACH_BLOCK(32, 24) decode_nibbles(dst, b + 8, b + 4, half_at(b), 0, half_at(b + 2)); break;
	case Q8_0: EACH_BLOCK(32, 34) decode_bytes(dst, b + 2, 32, half_at(b)); break;
	case Q4_K: EACH_BLOCK(256, 144) decode_k(dst, b, NULL, b + 16); break;
	case Q5_K: EACH_BLOCK(256, 176) decode_k(dst, b, b + 16, b + 48); break;
	case Q6_K: EACH_BLOCK(256, 210) decode_q6k(dst, b); break;
	}
}

KERNEL void widen(matrix dst, const uint8_t *src, int dtype, long row_bytes, const float *scales, long group, float *buffer) {
	matrix values = {(char *)buffer, F32, 1, dst.cols, 0};
	EACH_ROW(dst) {
		decode_row(buffer, src + row * row_bytes, dst.cols, dtype);
		if (scales) EACH_VECTOR(dst) *(loose *)(buffer + col) *= scales[row];
		if (group) rotate_row(buffer, values, 0, group);
		EACH_VECTOR(dst) store(dst, row, col, *(const loose *)(buffer + col));
	}
}
