// The kernels that work along rows.
#include <math.h>

KERNEL void convert(matrix dst, matrix src) {
	if (dst.dtype == src.dtype && dst.stride == dst.cols && src.stride == dst.cols)
		memmove(dst.data, src.data, dst.rows * dst.cols * size_of(dst.dtype));
	else
		EACH_ROW(dst) EACH_VECTOR(dst) store(dst, row, col, load(src, row, col));
}

KERNEL void activate(matrix dst, matrix src, int f) {
	EACH_ROW(dst) EACH_VECTOR(dst) {
		vec x = load(src, row, col), relu = larger(splat(0), x);
		store(dst, row, col, f == GELU ? gelu(x) : f == SILU ? gated(x, x) : f == GELU_TANH ? gelu_tanh(x) : f == RELU2 ? relu * relu : relu);
	}
}

KERNEL void add(matrix dst, matrix x, matrix y, matrix gate) {
	EACH_ROW(dst) EACH_VECTOR(dst) {
		vec factor = gate.data ? load(gate, row, col) : splat(1);
		store(dst, row, col, fmadd(factor, load(y, row, col), load(x, row, col)));
	}
}

KERNEL void mul(matrix dst, matrix x, matrix y) {
	EACH_ROW(dst) EACH_VECTOR(dst) store(dst, row, col, load(x, row, col) * load(y, row, col));
}

KERNEL void normalize(matrix dst, matrix src, matrix gain, matrix shift, float eps) {
	EACH_ROW(dst) {
		vec sum = splat(0), squares = splat(0);
		if (shift.data) EACH_VECTOR(src) sum += load(src, row, col);
		float mean = shift.data ? sum_of(sum) / src.cols : 0;
		EACH_VECTOR(src) {
			vec x = first_lanes(load(src, row, col) - mean, src.cols - col);
			squares = fmadd(x, x, squares);
		}
		float factor = 1 / sqrtf(sum_of(squares) / src.cols + eps);
		EACH_VECTOR(src) {
			vec x = (load(src, row, col) - mean) * factor, g = load(gain, row, col);
			store(dst, row, col, shift.data ? fmadd(x, 1 + g, load(shift, row, col)) : x * g);
		}
	}
}

// half returns the columns of m that one half of one head covers.
INLINE matrix half(matrix m, long index, long cols) {
	m.data = address(m, 0, index * cols);
	m.cols = cols;
	return m;
}

KERNEL void rotate(matrix dst, matrix src, matrix cos, matrix sin) {
	long n = cos.cols;
	EACH_ROW(dst) for (long i = 0; i < dst.cols / n; i += 2) EACH_VECTOR(cos) {
		vec c = load(cos, row, col), s = load(sin, row, col);
		vec x = load(half(src, i, n), row, col), y = load(half(src, i + 1, n), row, col);
		store(half(dst, i, n), row, col, x * c - y * s);
		store(half(dst, i + 1, n), row, col, y * c + x * s);
	}
}
