// The transforms of Winograd's convolution; winograd.go gives the plan.

enum { MAX_SIDE = 6 };

INLINE vec weighted(const vec *x, const float *weights, int n) {
	vec sum = x[0] * weights[0];
	UNROLL for (int k = 1; k < n; k++) sum = fmadd(x[k], splat(weights[k]), sum);
	return sum;
}

// transform_vector sets a square of m·m vectors to by·src·byᵀ, where by is [m, n].
INLINE void transform_vector(float *dst, long dst_down, long dst_right, const float *src, long down, long right, const float *by, int m, int n, long lanes) {
	vec half[MAX_SIDE][MAX_SIDE], x[MAX_SIDE];
	NO_UNROLL for (int col = 0; col < n; col++, src += right) {
		UNROLL for (int k = 0; k < n; k++) x[k] = lanes < LANES ? load_part(src + k * down, F32, lanes) : load_whole(src + k * down, F32);
		if (m < n) UNROLL for (int k = 0; k < n; k++) __builtin_prefetch(src + k * down + 32);
		UNROLL for (int i = 0; i < m; i++) half[i][col] = weighted(x, by + i * n, n);
	}
	NO_UNROLL for (int row = 0; row < m; row++, dst += dst_down) UNROLL for (int i = 0; i < m; i++) {
		vec y = weighted(half[row], by + i * n, n);
		__builtin_prefetch(dst + i * dst_right + 32, 1); // the processor cannot follow 36 streams
		if (lanes < LANES)
			store_part(dst + i * dst_right, F32, lanes, y);
		else
			store_whole(dst + i * dst_right, F32, y);
	}
}

INLINE void transform_sized(squares dst, squares src, const float *by, int m, int n) {
	EACH_ROW(dst.first) EACH_VECTOR(dst.first) {
		float *to = (float *)dst.first.data + row * dst.first.stride + col;
		const float *from = (float *)src.first.data + row * src.first.stride + col;
		if (col + LANES <= dst.first.cols)
			transform_vector(to, dst.down, dst.right, from, src.down, src.right, by, m, n, LANES);
		else
			transform_vector(to, dst.down, dst.right, from, src.down, src.right, by, m, n, dst.first.cols - col);
	}
}

KERNEL void transform(squares dst, squares src, matrix by) {
	if (by.rows == 4)
		transform_sized(dst, src, (float *)by.data, 4, 6);
	else if (by.cols == 3)
		transform_sized(dst, src, (float *)by.data, 6, 3);
	else
		transform_sized(dst, src, (float *)by.data, 6, 6);
}
