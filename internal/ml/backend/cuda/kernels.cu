// The device's own kernels: all that cuBLASLt and cuDNN do not do, and a plain product for when they fail.
// The others are bound by memory traffic, so each reads its operands from main memory once. All compute in float32.
//
// The file is compiled twice. With WIDTH 8, a thread takes eight neighbouring elements in one
// access; WIDTH 1 serves the shapes that 8 does not divide. Shapes and formats are arguments,
// so these two modules serve every model. Every argument takes 8 bytes.
//
// It includes no header, because NVRTC has none. The stand-in compiles it for the host.

#define NAMED(name, width) name##_##width
#define SUFFIXED(name, width) NAMED(name, width)
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(BLOCK) SUFFIXED(name, WIDTH)
#define EACH(j) for (int j = 0; j < WIDTH; j++)

typedef long long Index;

__device__ inline float widen(unsigned short bf16) { return __uint_as_float(unsigned(bf16) << 16); }

__device__ inline unsigned short narrow(float x) {
#if __CUDA_ARCH__ >= 800
	unsigned short bf16;
	asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bf16) : "f"(x));
	return bf16;
#else
	unsigned bits = __float_as_uint(x);
	return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// A Pack is aligned to its size, so that it moves in vector loads and stores.
template <class T> struct alignas(WIDTH * sizeof(T)) Pack {
	T at[WIDTH];
	__device__ T &operator[](int j) { return at[j]; }
};
typedef Pack<float> Floats;

// An Array is an address, plus 1 if it holds bf16 and not float32. An absent operand is 0.
struct Array {
	unsigned long long bits;

	__device__ bool given() const { return bits != 0; }

	// get and set take one element, whatever the width.
	__device__ float get(Index i) const { return bits % 2 == 0 ? ((const float *)bits)[i] : widen(((const unsigned short *)(bits - 1))[i]); }

	__device__ void set(Index i, float x) const {
		if (bits % 2 == 0) ((float *)bits)[i] = x;
		else ((unsigned short *)(bits - 1))[i] = narrow(x);
	}

	__device__ Floats load(Index i) const {
		if (bits % 2 == 0) return *(const Floats *)(bits + 4 * i);
		Pack<unsigned short> stored = *(const Pack<unsigned short> *)(bits - 1 + 2 * i);
		Floats x;
		EACH(j) x[j] = widen(stored[j]);
		return x;
	}

	__device__ void store(Index i, Floats x) const {
		if (bits % 2 == 0) {
			*(Floats *)(bits + 4 * i) = x;
			return;
		}
		Pack<unsigned short> stored;
		EACH(j) stored[j] = narrow(x[j]);
		*(Pack<unsigned short> *)(bits - 1 + 2 * i) = stored;
	}
};

// All but the last are graph.Activation's.
enum { RELU, SILU, GELU, RELU2, GELU_TANH, IDENTITY };

__device__ inline Floats activate(Floats x, Index f) {
	if (f == RELU) EACH(j) x[j] = x[j] < 0 ? 0 : x[j]; // fmaxf would swallow a NaN
	if (f == SILU) EACH(j) x[j] = x[j] / (1 + expf(-x[j]));
	if (f == GELU) EACH(j) x[j] = x[j] * (0.5f + 0.5f * erff(x[j] * 0.70710678f));
	if (f == RELU2) EACH(j) x[j] = x[j] < 0 ? 0 : x[j] * x[j];
	if (f == GELU_TANH) EACH(j) x[j] = x[j] / (1 + expf(-x[j] * (1.59576912f + 0.0713548163f * x[j] * x[j])));
	return x;
}

// Kernels over elements. Each thread has one pack of the count elements of the result.

__device__ inline Index element() { return (Index(blockIdx.x) * BLOCK + threadIdx.x) * WIDTH; }

KERNEL(map)(Index count, Array out, Array x, Index f) {
	Index i = element();
	if (i < count) out.store(i, activate(x.load(i), f));
}

// y has so many elements, and is repeated.
KERNEL(add)(Index count, Array out, Array x, Array y, Index length) {
	Index i = element();
	if (i >= count) return;
	Floats a = x.load(i), b = y.load(i % length);
	EACH(j) a[j] += b[j];
	out.store(i, a);
}

KERNEL(mul)(Index count, Array out, Array x, Array y) {
	Index i = element();
	if (i >= count) return;
	Floats a = x.load(i), b = y.load(i);
	EACH(j) a[j] *= b[j];
	out.store(i, a);
}

// A frame is so many elements.
KERNEL(add_gated)(Index count, Array out, Array x, Array gate, Array y, Index frame, Index dim) {
	Index i = element();
	if (i >= count) return;
	Floats a = x.load(i), b = y.load(i), g = gate.load(i / frame * dim + i % dim);
	EACH(j) a[j] += g[j] * b[j];
	out.store(i, a);
}

// sum is the Sum of backend.Summer. It gives the host's bits, so no product may be fused with a sum. Absent terms come last.
KERNEL(sum)(Index count, Array out, double factor, double wa, Array a, double wb, Array b, double wc, Array c, double wd, Array d, double we, Array e) {
	Index i = element();
	if (i >= count) return;
	double total[WIDTH] = {};
	auto add = [&](double weight, Array x) {
		if (!x.given()) return;
		Floats values = x.load(i);
		EACH(j) total[j] = __dadd_rn(total[j], __dmul_rn(weight, values[j]));
	};
	add(wa, a), add(wb, b);
	EACH(j) total[j] = __dmul_rn(total[j], factor);
	add(wc, c), add(wd, d), add(we, e);
	Floats rounded;
	EACH(j) rounded[j] = total[j];
	out.store(i, rounded);
}

// copy moves a box [any, n1, n2, n3] between arrays with the given strides. The last are 1.
KERNEL(copy)(Index count, Array out, Array x, Index n1, Index n2, Index n3,
             Index out0, Index out1, Index out2, Index x0, Index x1, Index x2) {
	Index i = element();
	if (i >= count) return;
	Index i3 = i % n3, i2 = i / n3 % n2, i1 = i / n3 / n2 % n1, i0 = i / n3 / n2 / n1;
	out.store(i0 * out0 + i1 * out1 + i2 * out2 + i3, x.load(i0 * x0 + i1 * x1 + i2 * x2 + i3));
}

// gather fills out [any, frames, width] from the named cells of x [frames, area, width]. With back, it scatters such an x to such an out.
KERNEL(gather)(Index count, Array out, Array x, const int *cells, Index frames, Index area, Index width, Index back) {
	Index i = element();
	if (i >= count) return;
	Index row = i / width, in_clip = (row % frames * area + cells[row / frames]) * width + i % width;
	out.store(back ? in_clip : i, x.load(back ? i : in_clip));
}

// Here count is of x [lines, width, channels], and each pack goes to four places.
KERNEL(upsample)(Index count, Array out, Array x, Index width, Index channels) {
	Index i = element();
	if (i >= count) return;
	Floats a = x.load(i);
	Index pixel = i / channels, line = 2 * width * channels;
	Index corner = pixel / width * 2 * line + pixel % width * 2 * channels + i % channels;
	out.store(corner, a);
	out.store(corner + channels, a);
	out.store(corner + line, a);
	out.store(corner + line + channels, a);
}

// unfold fills out [pixels, kt, kh, kw, channels] with the patches of x [frames, height, width, channels]
// that a convolution's pixels see, from the first on. The result's frames have so many lines and columns.
KERNEL(unfold)(Index count, Array out, Array x, Index first, Index lines, Index columns,
               Index frames, Index height, Index width, Index channels, Index kt, Index kh, Index kw,
               Index stride_t, Index stride_h, Index stride_w, Index pad_t, Index pad_h, Index pad_w) {
	Index i = element();
	if (i >= count) return;
	Index tap = i / channels, pixel = first + tap / (kt * kh * kw);
	Index t = pixel / columns / lines * stride_t + tap / kw / kh % kt - pad_t;
	Index h = pixel / columns % lines * stride_h + tap / kw % kh - pad_h;
	Index w = pixel % columns * stride_w + tap % kw - pad_w;
	Floats a = {};
	if (0 <= t && t < frames && 0 <= h && h < height && 0 <= w && w < width) a = x.load(((t * height + h) * width + w) * channels + i % channels);
	out.store(i, a);
}

// multiply_tile is out = a·b for a batch of matrices, with no tensor cores. A block computes 64x64 of a result, and a thread 4x4 of those.
template <class Sum, class Out, class In>
__device__ void multiply_tile(Out out, In a, In b, Index rows, Index columns, Index terms,
                              Index out_matrix, Index out_row, Index a_matrix, Index a_row, Index b_matrix, Index b_column, Index b_term) {
	constexpr int SIDE = 64, TERMS = 16, THREADS = 16, EACH_HAS = SIDE / THREADS;
	static_assert(THREADS * THREADS == BLOCK, "the threads are a square");
	__shared__ Sum left[TERMS][SIDE + 1], right[TERMS][SIDE + 1];
	Index across = (columns + SIDE - 1) / SIDE, down = (rows + SIDE - 1) / SIDE;
	Index matrix = blockIdx.x / across / down, row0 = blockIdx.x / across % down * SIDE, column0 = blockIdx.x % across * SIDE;
	int y = threadIdx.x / THREADS, x = threadIdx.x % THREADS;
	Sum sums[EACH_HAS][EACH_HAS] = {};
	for (Index term0 = 0; term0 < terms; term0 += TERMS) {
		__syncthreads(); // the last terms have been read
		for (int line = y; line < SIDE; line += THREADS) {
			Index term = term0 + x, row = row0 + line, column = column0 + line;
			left[x][line] = term < terms && row < rows ? a.get(matrix * a_matrix + row * a_row + term) : 0;
			right[x][line] = term < terms && column < columns ? b.get(matrix * b_matrix + column * b_column + term * b_term) : 0;
		}
		__syncthreads();
		for (int k = 0; k < TERMS; k++) {
			for (int i = 0; i < EACH_HAS; i++) {
				for (int j = 0; j < EACH_HAS; j++) sums[i][j] += left[k][y + i * THREADS] * right[k][x + j * THREADS];
			}
		}
	}
	for (int i = 0; i < EACH_HAS; i++) {
		for (int j = 0; j < EACH_HAS; j++) {
			Index row = row0 + y + i * THREADS, column = column0 + x + j * THREADS;
			if (row < rows && column < columns) out.set(matrix * out_matrix + row * out_row + column, sums[i][j]);
		}
	}
}

KERNEL(multiply)(Array out, Array a, Array b, Index rows, Index columns, Index terms,
                 Index out_matrix, Index out_row, Index a_matrix, Index a_row, Index b_matrix, Index b_column, Index b_term) {
	multiply_tile<float>(out, a, b, rows, columns, terms, out_matrix, out_row, a_matrix, a_row, b_matrix, b_column, b_term);
}

// Kernels over rows. A row is shared by so many lanes: threads of one block, a power of two.
// Its later passes find it in the cache.

struct Row {
	Index index;
	int lanes, first, end;

	// A thread past the last row gets an empty one, since it must still take part in the sums.
	__device__ Row(Index rows, int length, int lanes) : lanes(lanes) {
		index = Index(blockIdx.x) * (BLOCK / lanes) + threadIdx.x / lanes;
		first = threadIdx.x % lanes * WIDTH;
		end = index < rows ? length : 0;
	}

	__device__ float sum(float x) const { return reduce(x, false); }
	__device__ float largest(float x) const { return reduce(x, true); }

	__device__ float reduce(float x, bool largest) const {
		for (int distance = (lanes < 32 ? lanes : 32) / 2; distance > 0; distance /= 2) {
			float other = __shfl_xor_sync(0xffffffffu, x, distance);
			x = largest ? fmaxf(x, other) : x + other;
		}
		if (lanes <= 32) return x;

		__shared__ float of_warp[BLOCK / 32];
		__syncthreads(); // the last reduction has been read
		if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
		__syncthreads();
		const float *parts = of_warp + threadIdx.x / lanes * (lanes / 32);
		x = parts[0];
		for (int w = 1; w < lanes / 32; w++) x = largest ? fmaxf(x, parts[w]) : x + parts[w];
		return x;
	}
};

#define ALONG(row, i) for (int i = row.first; i < row.end; i += row.lanes * WIDTH)

__device__ inline float squares(Floats x) {
	float sum = 0;
	EACH(j) sum += x[j] * x[j];
	return sum;
}

__device__ inline float inverse_root(float sum, Index dim, double eps) { return 1 / sqrtf(sum / dim + float(eps)); }

// Given a gate, residual = x + gate·y comes first, and is what is normalised. A thread reads back only what it wrote itself.
KERNEL(layer_norm_modulate)(Index rows, Index lanes, Array out, Array x, Array gate, Array y, Array residual,
                            Array shift, Array scale, Index patches, Index dim, double eps) {
	Row row(rows, dim, lanes);
	Index at = row.index * dim, frame = row.index / patches * dim;
	if (gate.given()) {
		ALONG(row, i) {
			Floats a = x.load(at + i), b = y.load(at + i), g = gate.load(frame + i);
			EACH(j) a[j] += g[j] * b[j];
			residual.store(at + i, a);
		}
		x = residual;
	}
	float sum = 0;
	ALONG(row, i) {
		Floats a = x.load(at + i);
		EACH(j) sum += a[j];
	}
	float mean = row.sum(sum) / dim;
	sum = 0;
	ALONG(row, i) {
		Floats a = x.load(at + i);
		EACH(j) a[j] -= mean;
		sum += squares(a);
	}
	float factor = inverse_root(row.sum(sum), dim, eps);
	ALONG(row, i) {
		Floats a = x.load(at + i), b = shift.load(frame + i), s = scale.load(frame + i);
		EACH(j) a[j] = (a[j] - mean) * factor * (1 + s[j]) + b[j];
		out.store(at + i, a);
	}
}

// The activation f follows the norm.
KERNEL(rms_norm)(Index rows, Index lanes, Array out, Array x, Array gain, Index dim, double eps, Index f) {
	Row row(rows, dim, lanes);
	Index at = row.index * dim;
	float sum = 0;
	ALONG(row, i) sum += squares(x.load(at + i));
	float factor = inverse_root(row.sum(sum), dim, eps);
	ALONG(row, i) {
		Floats a = x.load(at + i), g = gain.load(i);
		EACH(j) a[j] *= factor * g[j];
		out.store(at + i, activate(a, f));
	}
}

// A row is one head of one token, and a lane takes the same pack of both its halves.
// Given a gain, an RMS norm comes first.
KERNEL(rope)(Index rows, Index lanes, Array out, Array x, Array cosines, Array sines,
             Index heads, Index half, Array gain, double eps) {
	Row row(rows, half, lanes);
	Index at = row.index * 2 * half, token = row.index / heads * half;
	float factor = 1;
	if (gain.given()) {
		float sum = 0;
		ALONG(row, i) sum += squares(x.load(at + i)) + squares(x.load(at + half + i));
		factor = inverse_root(row.sum(sum), 2 * half, eps);
	}
	ALONG(row, i) {
		Floats a = x.load(at + i), b = x.load(at + half + i);
		if (gain.given()) {
			Floats ga = gain.load(i), gb = gain.load(half + i);
			EACH(j) a[j] *= factor * ga[j], b[j] *= factor * gb[j];
		}
		Floats c = cosines.load(token + i), s = sines.load(token + i);
		EACH(j) {
			float turned = a[j] * c[j] - b[j] * s[j];
			b[j] = a[j] * s[j] + b[j] * c[j];
			a[j] = turned;
		}
		out.store(at + i, a);
		out.store(at + half + i, b);
	}
}

// counted returns how many of the keys a padded attention's count leaves.
__device__ inline int counted(Array count, Index keys) { return int(fminf(fmaxf(*(const float *)count.bits, 1), keys)); }

// These are the two lengths of cuDNN's padding mask, 16 bytes apart.
KERNEL(lengths)(Index one, int *out, Array count, Index queries, Index keys) {
	if (element() < one) out[0] = queries, out[4] = counted(count, keys);
}

// Each product and sum is rounded by itself, so that all of softmax's passes see the same bits.
// Were one fused with the subtraction of the maximum, a huge score would miss it. Only the first of the pack are seen.
__device__ inline Floats logits(Array scores, Index i, float scale, Array bias, Index b, Index seen) {
	Floats x = scores.load(i);
	EACH(j) x[j] = j < seen ? __fmul_rn(x[j], scale) : -__uint_as_float(0x7f800000);
	if (bias.given()) {
		Floats y = bias.load(b);
		EACH(j) x[j] = __fadd_rn(x[j], y[j]);
	}
	return x;
}

// out and scores are [heads, queries, keys], in rows a stride apart. The bias has its own strides.
// Query i sees the first seen + i keys or, given a count, that many.
KERNEL(softmax)(Index rows, Index lanes, Array out, Array scores, Index queries, Index keys, Index stride,
                double scale, Array bias, Index per_head, Index per_query, Index seen, Array count) {
	Row row(rows, keys, lanes);
	Index at = row.index * stride, b = row.index / queries * per_head + row.index % queries * per_query;
	seen = count.given() ? counted(count, keys) : seen + row.index % queries;
	float top = -3.4028234e38f, sum = 0;
	ALONG(row, i) {
		Floats x = logits(scores, at + i, scale, bias, b + i, seen - i);
		EACH(j) top = fmaxf(top, x[j]);
	}
	top = row.largest(top);
	ALONG(row, i) {
		Floats x = logits(scores, at + i, scale, bias, b + i, seen - i);
		EACH(j) sum += expf(x[j] - top);
	}
	float factor = 1 / row.sum(sum);
	ALONG(row, i) {
		Floats x = logits(scores, at + i, scale, bias, b + i, seen - i);
		EACH(j) x[j] = expf(x[j] - top) * factor;
		out.store(at + i, x);
	}
}
