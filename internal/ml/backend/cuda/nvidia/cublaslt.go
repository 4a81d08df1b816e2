//go:build cuda

package nvidia

/*
#include <cublasLt.h>
#include <cuda.h>

// multiply is out = first·second, in int32 or else in float32. It takes addresses as numbers, which Go's collector leaves alone.
static cublasStatus_t multiply(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatmulAlgo_t *algorithm, int integers,
		CUdeviceptr first, cublasLtMatrixLayout_t a, CUdeviceptr second, cublasLtMatrixLayout_t b,
		CUdeviceptr out, cublasLtMatrixLayout_t d, CUdeviceptr workspace, size_t bytes, cudaStream_t stream) {
	const float one = 1;
	const int32_t integer_one = 1, zero = 0; // which is the zero of both
	return cublasLtMatmul(handle, operation, integers ? (const void *)&integer_one : &one, (void *)first, a, (void *)second, b, &zero, (void *)out, d, (void *)out, d,
		algorithm, (void *)workspace, bytes, stream);
}
*/
import "C"

import (
	"errors"
	"unsafe"

	"cosmos/internal/ml/tensor"
)

// blasWorkspace is the size that cuBLAS's manual recommends for Hopper.
const blasWorkspace = 32 << 20

// BLAS multiplies matrices with cuBLASLt.
type BLAS struct {
	context   *Context
	handle    C.cublasLtHandle_t
	workspace Address
	plans     map[Product]*Multiplier
}

// A Matrix describes a batch of row-major matrices. Strides count elements. It must
// begin at the start of an allocation, or a whole number of each stride and of Step after it.
type Matrix struct {
	DType               tensor.DType
	Rows, Columns       int
	Stride, BatchStride int
	Step                int
}

// Overlaps reports whether one matrix of a batch begins before the last has ended, as it does if they are shared or interleaved.
func (m Matrix) Overlaps() bool { return m.BatchStride < (m.Rows-1)*m.Stride+m.Columns }

// A Product is Out = A·B, or A·Bᵀ, for each matrix of a batch. It is summed in float32.
// If A and B are in int8, it must be Transposed, and the words of Out are int32.
type Product struct {
	Out, A, B  Matrix
	Transposed bool
	Batch      int
}

// A Multiplier is a Product with its algorithm.
type Multiplier struct {
	blas      *BLAS
	operation C.cublasLtMatmulDesc_t
	layouts   [3]C.cublasLtMatrixLayout_t // of B, A and Out
	algorithm *C.cublasLtMatmulAlgo_t
	integers  C.int // 1 if the sums are
}

// NewBLAS starts cuBLASLt.
func (c *Context) NewBLAS() (*BLAS, error) {
	var handle C.cublasLtHandle_t
	if err := blasError("cublasLtCreate", C.cublasLtCreate(&handle)); err != nil {
		return nil, err
	}
	c.onClose(func() error { return blasError("cublasLtDestroy", C.cublasLtDestroy(handle)) })
	workspace, err := c.Alloc(blasWorkspace)
	if err != nil {
		return nil, err
	}
	c.onClose(func() error { return c.Free(workspace) })
	return &BLAS{c, handle, workspace, map[Product]*Multiplier{}}, nil
}

// Plan chooses an algorithm, once for each product.
//
// cuBLASLt is column-major, and so sees each of our matrices as its transpose. It is
// therefore asked for Outᵀ = Bᵀ·Aᵀ: our B is its first operand, and our A its second.
func (b *BLAS) Plan(p Product) (*Multiplier, error) {
	if m := b.plans[p]; m != nil {
		return m, nil
	}
	m, types := &Multiplier{blas: b}, [3]C.cudaDataType{blasTypes[p.B.DType], blasTypes[p.A.DType], blasTypes[p.Out.DType]}
	if p.A.DType == tensor.I8 {
		m.integers, types[2] = 1, C.CUDA_R_32I
	}
	var err error
	if m.operation, err = b.operation(p); err != nil {
		return nil, err
	}
	for i, matrix := range []Matrix{p.B, p.A, p.Out} {
		if m.layouts[i], err = b.layout(matrix, types[i], p.Batch); err != nil {
			return nil, err
		}
	}
	if m.algorithm, err = m.choose(p); err != nil {
		return nil, err
	}
	b.plans[p] = m
	return m, nil
}

// operation asks for CUBLAS_COMPUTE_32F, which never rounds float32 operands to TF32.
func (b *BLAS) operation(p Product) (C.cublasLtMatmulDesc_t, error) {
	compute, scale := C.cublasComputeType_t(C.CUBLAS_COMPUTE_32F), C.cudaDataType_t(C.CUDA_R_32F)
	if p.A.DType == tensor.I8 {
		compute, scale = C.CUBLAS_COMPUTE_32I, C.CUDA_R_32I
	}
	var operation C.cublasLtMatmulDesc_t
	if err := blasError("cublasLtMatmulDescCreate", C.cublasLtMatmulDescCreate(&operation, compute, scale)); err != nil {
		return nil, err
	}
	b.context.onClose(func() error { return blasError("cublasLtMatmulDescDestroy", C.cublasLtMatmulDescDestroy(operation)) })
	first := int32(C.CUBLAS_OP_N)
	if p.Transposed {
		first = C.CUBLAS_OP_T
	}
	return operation, blasError("cublasLtMatmulDescSetAttribute",
		C.cublasLtMatmulDescSetAttribute(operation, C.CUBLASLT_MATMUL_DESC_TRANSA, unsafe.Pointer(&first), 4))
}

var blasTypes = map[tensor.DType]C.cudaDataType{tensor.F32: C.CUDA_R_32F, tensor.BF16: C.CUDA_R_16BF, tensor.I8: C.CUDA_R_8I}

func (b *BLAS) layout(m Matrix, dtype C.cudaDataType, batch int) (C.cublasLtMatrixLayout_t, error) {
	var layout C.cublasLtMatrixLayout_t
	status := C.cublasLtMatrixLayoutCreate(&layout, dtype, C.uint64_t(m.Columns), C.uint64_t(m.Rows), C.int64_t(m.Stride))
	if err := blasError("cublasLtMatrixLayoutCreate", status); err != nil {
		return nil, err
	}
	b.context.onClose(func() error { return blasError("cublasLtMatrixLayoutDestroy", C.cublasLtMatrixLayoutDestroy(layout)) })
	if batch == 1 {
		return layout, nil
	}
	const call = "cublasLtMatrixLayoutSetAttribute"
	count, stride := int32(batch), int64(m.BatchStride)
	return layout, errors.Join(
		blasError(call, C.cublasLtMatrixLayoutSetAttribute(layout, C.CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, unsafe.Pointer(&count), 4)),
		blasError(call, C.cublasLtMatrixLayoutSetAttribute(layout, C.CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, unsafe.Pointer(&stride), 8)),
	)
}

// choose takes the heuristic's first choice. It times nothing, so every run gives the same bits.
func (m *Multiplier) choose(p Product) (*C.cublasLtMatmulAlgo_t, error) {
	var preference C.cublasLtMatmulPreference_t
	if err := blasError("cublasLtMatmulPreferenceCreate", C.cublasLtMatmulPreferenceCreate(&preference)); err != nil {
		return nil, err
	}
	defer C.cublasLtMatmulPreferenceDestroy(preference)
	// The other ways to split a sum round its parts to bf16. cuBLAS 12.6.3 to 13.7 can drop
	// the tail of a split sum on an H100 (NVIDIA's issue 6580689), so one that has a tail is not split.
	splitting := uint32(C.CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
	if p.A.Columns%64 != 0 {
		splitting = C.CUBLASLT_REDUCTION_SCHEME_NONE
	}
	err := errors.Join(
		prefer(preference, C.CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64(blasWorkspace)),
		prefer(preference, C.CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, splitting),
		prefer(preference, C.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p.B.alignment()),
		prefer(preference, C.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p.A.alignment()),
		prefer(preference, C.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p.Out.alignment()),
		prefer(preference, C.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p.Out.alignment()),
	)
	if err != nil {
		return nil, err
	}
	var best C.cublasLtMatmulHeuristicResult_t
	var found C.int
	status := C.cublasLtMatmulAlgoGetHeuristic(m.blas.handle, m.operation, m.layouts[0], m.layouts[1], m.layouts[2], m.layouts[2],
		preference, 1, &best, &found)
	if status == C.CUBLAS_STATUS_SUCCESS && found == 0 {
		status = C.CUBLAS_STATUS_NOT_SUPPORTED
	}
	return &best.algo, blasError("cublasLtMatmulAlgoGetHeuristic", status)
}

func prefer[T uint32 | uint64](p C.cublasLtMatmulPreference_t, name C.cublasLtMatmulPreferenceAttributes_t, value T) error {
	return blasError("cublasLtMatmulPreferenceSetAttribute",
		C.cublasLtMatmulPreferenceSetAttribute(p, name, unsafe.Pointer(&value), C.size_t(unsafe.Sizeof(value))))
}

// alignment returns the largest power of two that divides the address of every row.
func (m Matrix) alignment() uint32 {
	bits := 256 | m.Stride*m.DType.Size() | m.BatchStride*m.DType.Size() | m.Step*m.DType.Size()
	return uint32(bits & -bits)
}

// Run queues the product.
func (m *Multiplier) Run(out, a, b Address) error {
	return blasError("cublasLtMatmul", C.multiply(m.blas.handle, m.operation, m.algorithm, m.integers,
		C.CUdeviceptr(b), m.layouts[0], C.CUdeviceptr(a), m.layouts[1], C.CUdeviceptr(out), m.layouts[2],
		C.CUdeviceptr(m.blas.workspace), blasWorkspace, m.blas.context.stream()))
}

// stream returns the stream of work as the libraries take it.
func (c *Context) stream() C.cudaStream_t { return C.cudaStream_t(unsafe.Pointer(c.work.C())) }

func blasError(call string, status C.cublasStatus_t) error {
	if status == C.CUBLAS_STATUS_SUCCESS {
		return nil
	}
	return libraryError(call, C.GoString(C.cublasLtGetStatusName(status)))
}
