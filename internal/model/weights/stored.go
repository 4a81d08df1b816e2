package weights

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"

	"cosmos/internal/ml/tensor"
)

// A stored tensor is a part of a mapped file.
type stored struct {
	element string // as safetensors names them
	shape   tensor.Shape
	strides []int   // in elements; nil for row-major
	data    []byte  // from the first element to the last
	scale   *stored // what a quantised weight is to be multiplied by
}

var (
	dtypes       = map[string]tensor.DType{"F32": tensor.F32, "BF16": tensor.BF16, "F16": tensor.F16}
	elementSizes = map[string]int{
		"F64": 8, "F32": 4, "BF16": 2, "F16": 2, "F8_E4M3": 1, "F8_E5M2": 1,
		"I64": 8, "I32": 4, "I16": 2, "I8": 1, "U8": 1, "BOOL": 1,
	}
)

// dtype returns the format that s is loaded in. Its errors follow the tensor's name in a sentence.
func (s stored) dtype() (tensor.DType, error) {
	dtype, plain := dtypes[s.element]
	switch {
	case !plain && fp8[s.element] == nil && s.element != "F64":
		return 0, fmt.Errorf("as %s, which cosmos does not read; use a checkpoint in bf16, fp16, fp32 or fp8", s.element)
	case s.shape.Len()*elementSizes[s.element] > len(s.data):
		// With strides of zero, a few bytes could ask for any amount of memory.
		return 0, errors.New("as an expanded view; save it again after .contiguous()")
	case s.scale != nil:
		return tensor.F32, s.checkScale()
	case s.element == "F64":
		return tensor.F32, nil
	case !plain:
		return tensor.BF16, nil // which holds every fp8 value exactly
	}
	return dtype, nil
}

// load returns s in the format that its dtype method gave.
func (s stored) load(dtype tensor.DType, threads int) tensor.Tensor {
	if _, plain := dtypes[s.element]; !plain || s.scale != nil {
		return s.convert(dtype, threads)
	}
	return tensor.Tensor{DType: dtype, Shape: s.shape, Data: s.rowMajor()}
}

// rowMajor returns the elements in order and aligned: where they lie, if they lie so.
func (s stored) rowMajor() []byte {
	size := elementSizes[s.element]
	if s.strides == nil && uintptr(unsafe.Pointer(unsafe.SliceData(s.data)))%uintptr(size) == 0 {
		return s.data
	}
	n := s.shape.Len() * size
	out := tensor.Bytes(make([]float32, (n+3)/4))[:n]
	if s.strides == nil {
		copy(out, s.data)
	} else {
		gather(out, s.data, s.shape, s.strides, size)
	}
	return out
}

// gather copies strided elements of the given size from src into dst, row-major.
func gather(dst, src []byte, shape tensor.Shape, strides []int, size int) {
	step := len(dst) / shape[0]
	for i := range shape[0] {
		to, from := dst[i*step:][:step], src[i*strides[0]*size:]
		if len(shape) == 1 {
			copy(to, from)
		} else {
			gather(to, from, shape[1:], strides[1:], size)
		}
	}
}

// checkedLen is shape.Len for a shape that came from a file: it refuses negative
// extents, and products that no file could hold, even where another extent is zero.
func checkedLen(shape tensor.Shape) (n int, ok bool) {
	const most = 1 << 48
	product := uint64(1)
	for _, extent := range shape {
		high, low := bits.Mul64(product, uint64(max(extent, 1)))
		if extent < 0 || high != 0 || low > most {
			return 0, false
		}
		product = low
	}
	return shape.Len(), true
}
