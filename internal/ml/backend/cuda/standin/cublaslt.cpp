// cuBLASLt: D = op(A)·op(B) for strided batches of column-major matrices.

#include <cublasLt.h>

#include "standin.h"

namespace {

constexpr cublasStatus_t ok = CUBLAS_STATUS_SUCCESS, invalid = CUBLAS_STATUS_INVALID_VALUE;

struct Layout {
	cudaDataType type;
	int64_t rows, columns, leading, batch_stride = 0;
	int32_t batch = 1;

	int64_t elements() const { return batch * rows * columns; }
	bool overlaps() const { return batch > 1 && batch_stride < (columns - 1) * leading + rows; }
};

struct Operation {
	bool integers;
	int32_t transform_a = CUBLAS_OP_N;

	const char *name() const { return integers ? "integers" : "product"; }
};

// The algorithm that the heuristic gives is the preference that it was given: it takes all that it is promised.
struct Preference {
	uint64_t workspace = 0;
	uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK, alignment[4] = {256, 256, 256, 256};
};

template <class T> cublasStatus_t assign(T &field, const void *value, size_t bytes) {
	REQUIRE(bytes == sizeof field, invalid);
	return memcpy(&field, value, bytes), ok;
}

cublasStatus_t check_shapes(const Operation &op, const Layout &a, const Layout &b, const Layout &d) {
	bool transposed = op.transform_a == CUBLAS_OP_T;
	REQUIRE((transposed ? a.columns : a.rows) == d.rows && (transposed ? a.rows : a.columns) == b.rows && b.columns == d.columns, invalid);
	REQUIRE(a.batch == d.batch && b.batch == d.batch, invalid);
	if (op.integers) { // the manual's rules for the integer tensor cores
		REQUIRE(a.type == CUDA_R_8I && b.type == CUDA_R_8I && d.type == CUDA_R_32I && transposed, CUBLAS_STATUS_NOT_SUPPORTED);
		REQUIRE((a.leading | b.leading | d.leading | d.rows | b.rows) % 4 == 0, CUBLAS_STATUS_NOT_SUPPORTED);
		return ok;
	}
	REQUIRE((a.type == CUDA_R_32F || a.type == CUDA_R_16BF) && a.type == b.type && (d.type == a.type || d.type == CUDA_R_32F), CUBLAS_STATUS_NOT_SUPPORTED);
	REQUIRE(a.type != CUDA_R_16BF || setting("STANDIN_CAPABILITY", 90) >= 80, CUBLAS_STATUS_NOT_SUPPORTED);
	return ok;
}

struct Matrix : Layout, Elements {
	Matrix(const void *data, cublasLtMatrixLayout_t layout) : Layout(*(Layout *)layout), Elements{data, type == CUDA_R_16BF} {}

	int size() const { return type == CUDA_R_8I ? 1 : Elements::size(); }
	int64_t at(int64_t matrix, int64_t row, int64_t column) const { return matrix * batch_stride + column * leading + row; }
	bool sound(uint32_t alignment) const {
		return uintptr_t(data) % alignment == 0 && on_device(data, (at(batch - 1, rows - 1, columns - 1) + 1) * size());
	}

	// lines returns one matrix's columns, or its rows, end to end.
	std::vector<float> lines(int64_t matrix, bool by_rows) const {
		std::vector<float> values(rows * columns);
		for (int64_t c = 0; c < columns; c++) {
			for (int64_t r = 0; r < rows; r++) values[by_rows ? r * columns + c : c * rows + r] = get(at(matrix, r, c));
		}
		return values;
	}
};

// A wrong integer product is off by a thousandth, which no tolerance for bf16 would notice.
void multiply_levels(const Matrix &a, const Matrix &b, const Matrix &d, int64_t terms, bool wrong) {
	for (int64_t m = 0; m < d.batch; m++) {
		for (int64_t j = 0; j < d.columns; j++) {
			for (int64_t i = 0; i < d.rows; i++) {
				const int8_t *left = (int8_t *)a.data + a.at(m, 0, i), *right = (int8_t *)b.data + b.at(m, 0, j);
				int32_t sum = 0;
				for (int64_t k = 0; k < terms; k++) sum += left[k] * right[k];
				((int32_t *)d.data)[d.at(m, i, j)] = wrong ? sum + sum / 1000 : sum;
			}
		}
	}
}

} // namespace

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char *cublasLtGetStatusName(cublasStatus_t status) { return status == invalid ? "CUBLAS_STATUS_INVALID_VALUE" : "CUBLAS_STATUS_NOT_SUPPORTED"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
	ENTER(CUBLAS_STATUS_NOT_INITIALIZED);
	return *handle = cublasLtHandle_t(new CUcontext(context())), ok;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return delete (CUcontext *)handle, ok; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows, uint64_t columns, int64_t leading) {
	REQUIRE(rows > 0 && columns > 0 && leading >= int64_t(rows), invalid);
	return *layout = cublasLtMatrixLayout_t(new Layout{type, int64_t(rows), int64_t(columns), leading}), ok;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return delete (Layout *)layout, ok; }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, const void *value, size_t bytes) {
	if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(((Layout *)layout)->batch, value, bytes);
	REQUIRE(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, invalid);
	return assign(((Layout *)layout)->batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *op, cublasComputeType_t compute, cudaDataType_t scale) {
	bool integers = compute == CUBLAS_COMPUTE_32I;
	REQUIRE(integers ? scale == CUDA_R_32I : compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, invalid);
	return *op = cublasLtMatmulDesc_t(new Operation{integers}), ok;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t op) { return delete (Operation *)op, ok; }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t op, cublasLtMatmulDescAttributes_t name, const void *value, size_t bytes) {
	REQUIRE(name == CUBLASLT_MATMUL_DESC_TRANSA, invalid);
	return assign(((Operation *)op)->transform_a, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *p) { return *p = cublasLtMatmulPreference_t(new Preference), ok; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t p) { return delete (Preference *)p, ok; }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t bytes) {
	Preference &p = *(Preference *)preference;
	if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(p.workspace, value, bytes);
	if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(p.reductions, value, bytes);
	REQUIRE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES <= name && name <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, invalid);
	return assign(p.alignment[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t op, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference,
                                              int wanted, cublasLtMatmulHeuristicResult_t results[], int *found) {
	ENTER(invalid);
	REQUIRE(handle && c == d && wanted > 0 && (((Preference *)preference)->reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0, invalid);
	results[0] = {}, *found = planted(((Operation *)op)->name(), ((Layout *)d)->elements()) != "unplanned";
	memcpy(&results[0].algo, preference, sizeof(Preference));
	return check_shapes(*(Operation *)op, *(Layout *)a, *(Layout *)b, *(Layout *)d);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *A, cublasLtMatrixLayout_t a_layout,
                              const void *B, cublasLtMatrixLayout_t b_layout, const void *beta, const void *C, cublasLtMatrixLayout_t c_layout,
                              void *D, cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t bytes,
                              cudaStream_t stream) {
	ENTER(invalid);
	Operation op = *(Operation *)operation;
	Preference needs;
	memcpy((void *)&needs, algorithm, sizeof needs);
	Matrix a(A, a_layout), b(B, b_layout), c(C, c_layout), d(D, d_layout);
	REQUIRE(*(CUcontext *)handle == context() && is_stream(stream) && (op.integers ? *(int32_t *)alpha : *(float *)alpha) == 1 && *(int32_t *)beta == 0, invalid);
	REQUIRE(bytes >= needs.workspace && uintptr_t(workspace) % 256 == 0 && on_device(workspace, bytes), invalid);
	REQUIRE(a.sound(needs.alignment[0]) && b.sound(needs.alignment[1]) && c.sound(needs.alignment[2]) && d.sound(needs.alignment[3]), invalid);
	REQUIRE(!op.integers || (uintptr_t(A) | uintptr_t(B) | uintptr_t(D)) % 4 == 0, CUBLAS_STATUS_NOT_SUPPORTED);
	if (cublasStatus_t status = check_shapes(op, a, b, d)) return status;
	std::string fault = planted(op.name(), d.elements());
	if (setting("STANDIN_CAPABILITY", 90) / 10 == 12 && (a.overlaps() || b.overlaps())) fault = "sticky";
	int64_t terms = needs.reductions ? b.rows / 64 * 64 : b.rows; // a split sum loses its tail
	enqueue_fault(stream, fault);
	double rate = op.integers ? h100::int8 : a.bf16 ? h100::bf16 : h100::fp32;
	charge(stream, a.elements() * a.size() + b.elements() * b.size() + d.elements() * d.size(), 2.0 * d.elements() * b.rows / rate);
	enqueue(stream, [=, wrong = fault == "wrong"] {
		if (op.integers) return multiply_levels(a, b, d, terms, wrong);
		for (int64_t m = 0; m < d.batch; m++) {
			std::vector<float> left = a.lines(m, op.transform_a == CUBLAS_OP_N), right = b.lines(m, false);
			for (int64_t j = 0; j < d.columns; j++) {
				for (int64_t i = 0; i < d.rows; i++) {
					float sum = dot(&left[i * b.rows], &right[j * b.rows], terms);
					d.set(d.at(m, i, j), wrong ? spoiled(sum, (m * d.columns + j) * d.rows + i, d.elements()) : sum);
				}
			}
		}
	});
	return ok;
}
