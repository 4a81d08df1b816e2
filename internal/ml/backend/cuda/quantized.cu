// The kernels for 8-bit products, and for weights that stay as a quantized file stores them. They follow kernels.cu in one module.
// Each gives the bits of its twin in the package tensor, so no product here may be fused with a sum unless it is exact.

// A Run is the consecutive elements of a row that one thread has.
constexpr int RUN = 16;
#define ALL(j) for (int j = 0; j < RUN; j++)
#define PACKS(j) for (int j = 0; j < RUN; j += WIDTH)

struct Run {
	float at[RUN];

	// rotate is tensor.Rotate for groups of up to 256, whose runs are with neighbouring lanes. The whole warp must call it.
	// The lanes end with each other's runs: it returns how many elements later than before this one begins.
	__device__ int rotate(int group) {
		float norm = group == 256 ? 0.0625f : group == 64 ? 0.125f : group == 16 ? 0.25f : group == 4 ? 0.5f : 1;
		ALL(j) at[j] *= norm;
		for (int j = 0; group >= 4 && j < RUN; j += 4) butterfly(at[j], at[j + 1], at[j + 2], at[j + 3]);
		for (int j = 0; group >= 16 && j < 4; j++) butterfly(at[j], at[j + 4], at[j + 8], at[j + 12]);
		int moved = 0;
		for (int apart = 1; apart * RUN < group; apart *= 4) {
			// Four lanes have a butterfly's a, b, c and d. They get a+b, a-b, c-d and c+d, and then its results 0, 2, 1 and 3.
			int place = threadIdx.x / apart % 4;
			exchange(apart, place == 2 ? -1 : 1, place == 1 ? -1 : 1);
			exchange(2 * apart, place == 3 ? -1 : 1, place == 2 ? -1 : 1);
			moved += (place == 1 ? 1 : place == 2 ? -1 : 0) * apart * RUN;
		}
		return moved;
	}

	__device__ static void butterfly(float &a, float &b, float &c, float &d) {
		float s = a + b, t = c + d, u = a - b, v = c - d;
		a = s + v, b = s - v, c = t + u, d = t - u;
	}

	__device__ void exchange(int distance, float other, float own) {
		ALL(j) at[j] = other * __shfl_xor_sync(0xffffffffu, at[j], distance) + own * at[j];
	}
};

struct alignas(RUN) Levels {
	signed char at[RUN];
};

// quantize rotates and rounds the rows of x, as tensor.QuantizeRow does. Those of levels are whole runs.
KERNEL(quantize)(Index rows, Index lanes, Levels *levels, float *scales, Array x, Index width, Index group) {
	Row row(rows, width, lanes);
	int runs = (width + RUN - 1) / RUN, turns = (runs + lanes - 1) / lanes, column;
	Run run;
	auto take = [&](int turn) {
		column = (turn * row.lanes + threadIdx.x % row.lanes) * RUN;
		PACKS(k) {
			Floats a = {};
			if (column + k < row.end) a = x.load(row.index * width + column + k);
			EACH(j) run.at[k + j] = a[j];
		}
		column += run.rotate(group);
	};
	float peak = 0;
	for (int turn = 0; turn < turns; turn++) {
		take(turn);
		// fmaxf would swallow a NaN. An infinite scale makes the row's results NaNs too.
		ALL(j) peak = run.at[j] != run.at[j] ? __uint_as_float(0x7f800000) : fmaxf(peak, fabsf(run.at[j]));
	}
	peak = row.largest(peak);
	if (row.first == 0 && row.end > 0) scales[row.index] = peak / 127;
	float factor = peak > 1e-30f ? 127 / peak : 0;
	for (int turn = turns - 1; turn >= 0; turn--) { // a row of up to 4096 elements is read only once
		if (turn < turns - 1) take(turn);
		Levels rounded;
		ALL(j) rounded.at[j] = __float2int_rn(run.at[j] * factor);
		if (column < row.end) levels[row.index * runs + column / RUN] = rounded;
	}
}

template <class T> struct Plain {
	T *at;
	__device__ int get(Index i) const { return at[i]; }
	__device__ void set(Index i, int x) const { at[i] = x; }
};

// multiply_levels is multiply in integers.
KERNEL(multiply_levels)(Plain<int> out, Plain<signed char> a, Plain<signed char> b, Index rows, Index columns, Index terms,
                        Index out_matrix, Index out_row, Index a_matrix, Index a_row, Index b_matrix, Index b_column, Index b_term) {
	multiply_tile<int>(out, a, b, rows, columns, terms, out_matrix, out_row, a_matrix, a_row, b_matrix, b_column, b_term);
}

// restore scales the sums of levels, and adds any bias. That is rounded to bf16 if narrowed, and then has the activation f.
KERNEL(restore)(Index count, Array out, const Pack<int> *sums, const float *of_rows, Array of_columns, Array bias, Index width, Index narrowed, Index f) {
	Index i = element();
	if (i >= count) return;
	Pack<int> sum = sums[i / WIDTH];
	Floats a = of_columns.load(i % width), b = {};
	if (bias.given()) b = bias.load(i % width);
	EACH(j) a[j] = __fadd_rn(__fmul_rn(__fmul_rn(float(sum[j]), of_rows[i / width]), a[j]), b[j]);
	if (narrowed) EACH(j) a[j] = widen(narrow(a[j]));
	out.store(i, activate(a, f));
}

// These are tensor.DType's.
enum { I8 = 3, F8E4M3, F8E5M2, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K };

typedef const unsigned char *Bytes;

// The product moves the exponent's bias to that of float32, and normalises subnormals.
__device__ inline float from_f16(unsigned bits) {
	unsigned sign = (bits & 0x8000) << 16, rest = bits & 0x7fff;
	return rest >= 0x7c00 ? __uint_as_float(sign | 0x7f800000 | rest << 13) : __uint_as_float(sign | rest << 13) * 0x1p112f;
}

__device__ inline float from_e4m3(unsigned bits) {
	return __uint_as_float((bits & 127) == 127 ? 0x7fffffff : (bits & 128) << 24 | (bits & 127) << 20) * 0x1p120f;
}

__device__ inline float f16_at(Bytes b) { return from_f16(b[0] | b[1] << 8); }

// decode returns the run at a column of a row. See tensor/blocks.go for the layouts of GGUF's blocks.
__device__ inline Run decode(int format, Bytes row, int column, int width) {
	Run run;
	int part = column % 256 / 32, first = column % 32; // the 32 levels that the run lies in, and where in them
	if (format <= F8E5M2) {
		ALL(j) {
			unsigned code = column + j < width ? row[column + j] : 0;
			run.at[j] = format == I8 ? float((signed char)code) : format == F8E4M3 ? from_e4m3(code) : from_f16(code << 8);
		}
	} else if (format <= Q5_1) {
		bool has_offset = format == Q4_1 || format == Q5_1, has_fifths = format >= Q5_0;
		int head = 2 + 2 * has_offset + 4 * has_fifths, zero = has_offset ? 0 : has_fifths ? 16 : 8;
		Bytes b = row + column / 32 * (head + 16);
		float d = f16_at(b), offset = has_offset ? f16_at(b + 2) : 0;
		unsigned fifths = has_fifths ? b[head - 4 + first / 8] | b[head - 3 + first / 8] << 8 : 0;
		ALL(j) run.at[j] = d * (int((b[head + j] >> first / 4 & 15) | (fifths >> j & 1) << 4) - zero) + offset;
	} else if (format == Q8_0) {
		Bytes b = row + column / 32 * 34;
		ALL(j) run.at[j] = f16_at(b) * (signed char)b[2 + first + j];
	} else if (format <= Q5_K) {
		int head = format == Q5_K ? 48 : 16;
		Bytes b = row + column / 256 * (head + 128), factors = b + 4 + part;
		int of_step = part < 4 ? factors[0] & 63 : (factors[4] & 15) | factors[-4] >> 6 << 4;
		int of_least = part < 4 ? factors[4] & 63 : factors[4] >> 4 | factors[0] >> 6 << 4;
		float step = f16_at(b) * of_step, offset = f16_at(b + 2) * of_least;
		ALL(j) {
			int fifth = format == Q5_K ? b[16 + first + j] >> part & 1 : 0;
			run.at[j] = step * ((b[head + part / 2 * 32 + first + j] >> part % 2 * 4 & 15) | fifth << 4) - offset;
		}
	} else {
		Bytes b = row + column / 256 * 210, lows = b + part / 4 * 64 + part % 2 * 32 + first, highs = b + 128 + part / 4 * 32 + first;
		float step = f16_at(b + 208) * (signed char)b[192 + column % 256 / 16];
		ALL(j) run.at[j] = __fmul_rn(step, ((lows[j] >> part % 4 / 2 * 4 & 15) | (highs[j] >> part % 4 * 2 & 3) << 4) - 32);
	}
	return run;
}

// dequantize is tensor.Tensor.Decode, for a matrix whose rows take so many bytes. Each thread has one run.
KERNEL(dequantize)(Index rows, Index width, Array out, Bytes stored, Index row_bytes, Index format, const float *scales, Index group) {
	Index thread = element() / WIDTH, runs = (width + RUN - 1) / RUN, row = thread / runs;
	int column = thread % runs * RUN;
	Run run = {};
	if (row < rows) run = decode(format, stored + row * row_bytes, column, width);
	if (row < rows && scales) ALL(j) run.at[j] = __fmul_rn(run.at[j], scales[row]);
	column += run.rotate(group);
	PACKS(k) {
		Floats a;
		EACH(j) a[j] = run.at[k + j];
		if (row < rows && column + k < width) out.store(row * width + column + k, a);
	}
}
