// The C side of the kernels and int8Kernels interfaces; kernels.go and int8.go say what each one does.
//
// The kernels are written once, over the vector type and the few primitives that avx512.h,
// avx2.h or neon.h defines. Each .c file picks one of those and includes table.h or int8.h.
#include <stdbool.h>
#include <stdint.h>

enum { F32, BF16, F16, I8, F8E4M3, F8E5M2, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K }; // as tensor.DType
enum { RELU, SILU, GELU, RELU2, GELU_TANH }; // as graph.Activation

typedef struct {
	char *data;
	int dtype;
	long rows, cols, stride;
} matrix;

typedef struct {
	const uint8_t *data;
	int dtype;
	long row_bytes, group;
	const float *scales;
} stored;

typedef struct {
	float *words;
	long depth, cols;
} panels;

typedef struct {
	void *keys, *values;
	long count;
} key_block;

typedef struct {
	matrix sums;
	float *top, *total, *scores;
} softmax;

typedef struct {
	long row, col;
	float sign;
} term;

enum { MAX_TERMS = 2 };

typedef struct {
	matrix of;
	long rows, cols, count;
	term terms[MAX_TERMS];
} block_sum;

typedef struct {
	matrix first;
	long down, right;
} squares;

typedef struct {
	int tile_rows, tile_cols, lanes, operand;
	void (*pack_transposed)(panels b, matrix src);
	void (*multiply)(matrix c, matrix a, panels b, bool accumulate);
	void (*sum_strips)(void *strips, block_sum s);
	void (*sum_panels)(panels b, block_sum s);
	void (*multiply_into)(block_sum c, const void *strips, panels b, block_sum next);
	void (*transform)(squares dst, squares src, matrix by);
	void (*pack_block)(key_block b, matrix keys, matrix values);
	void (*attend)(softmax s, panels queries, key_block b, matrix bias, float scale, long seen);
	void (*conclude)(matrix dst, softmax s);
	void (*attend_one)(softmax s, matrix query, matrix keys, matrix values, float scale);
	void (*convert)(matrix dst, matrix src);
	void (*activate)(matrix dst, matrix src, int f);
	void (*add)(matrix dst, matrix x, matrix y, matrix gate);
	void (*mul)(matrix dst, matrix x, matrix y);
	void (*normalize)(matrix dst, matrix src, matrix gain, matrix shift, float eps);
	void (*rotate)(matrix dst, matrix src, matrix cos, matrix sin);
	float (*spin)(long steps);
} kernels;

typedef struct {
	int tile_rows, tile_cols, lanes, levels;
	void (*widen)(matrix dst, stored src, float *buffer);
	void (*rotate)(matrix dst, matrix src, long group);
	void (*dot)(matrix dst, matrix x, stored w);
	void (*round)(int8_t *dst, float *scales, matrix src, long group, float *buffer);
	void (*quantize)(matrix dst, float *scales, int32_t *totals, matrix src, long group, float *buffer);
	void (*pack)(float *panels, matrix w);
	void (*multiply)(matrix sums, matrix x, const float *panels, bool accumulate, matrix next);
	void (*dot_levels)(matrix sums, matrix x, matrix w);
	void (*restore)(matrix dst, matrix sums, const float *scales, const int32_t *totals, matrix col_scales, matrix bias);
	float (*spin)(long steps);
} int8_kernels;

const kernels *avx2_kernels(void);
const kernels *avx512_kernels(void);
const kernels *avx512_bf16_kernels(void);
const kernels *avx512_bf16_emulated_kernels(void);
const kernels *neon_kernels(void);
const int8_kernels *avx2_int8_kernels(void);
const int8_kernels *avx_vnni_kernels(void);
const int8_kernels *avx512_int8_kernels(void);
const int8_kernels *avx512_vnni_kernels(void);
const int8_kernels *neon_int8_kernels(void);
const int8_kernels *neon_dot_kernels(void);

// Only functions marked with these use the instructions of TARGET, so the binary starts anywhere.
#ifdef TARGET
#define KERNEL static __attribute__((target(TARGET)))
#else
#define KERNEL static
#endif
#define INLINE KERNEL inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL _Pragma("GCC unroll 1")
