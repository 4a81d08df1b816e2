package weights

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"cosmos/internal/ml/tensor"
)

// A stored tensor is a part of a mapped file.
type stored struct {
	element string // as safetensors or GGUF names them
	shape   tensor.Shape
	strides []int   // in elements; nil for row-major
	data    []byte  // from the first element to the last
	scale   *stored // what a quantised weight is to be multiplied by

	description []byte // of its quantization, in ComfyUI's JSON
	unlisted    bool   // the header describes other layers, but not this one
}

var (
	dtypes = map[string]tensor.DType{
		"F32": tensor.F32, "BF16": tensor.BF16, "F16": tensor.F16, "I8": tensor.I8, "F8_E4M3": tensor.F8E4M3, "F8_E5M2": tensor.F8E5M2,
		"Q4_0": tensor.Q4_0, "Q4_1": tensor.Q4_1, "Q5_0": tensor.Q5_0, "Q5_1": tensor.Q5_1, "Q8_0": tensor.Q8_0,
		"Q4_K": tensor.Q4_K, "Q5_K": tensor.Q5_K, "Q6_K": tensor.Q6_K,
	}
	elementSizes = map[string]int{
		"F64": 8, "F32": 4, "BF16": 2, "F16": 2, "F8_E4M3": 1, "F8_E5M2": 1,
		"I64": 8, "I32": 4, "I16": 2, "I8": 1, "U8": 1, "BOOL": 1,
	}
)

const unreadable = "which cosmos does not read; use a checkpoint in bf16, fp16, fp32, fp8, ComfyUI's int8, or GGUF from Q4_0 to Q8_0"

// bytes returns the size of the elements, or 0 if their type is unknown.
func (s stored) bytes() int {
	if dtype, ok := dtypes[s.element]; ok {
		return dtype.Bytes(s.shape.Len())
	}
	return s.shape.Len() * elementSizes[s.element]
}

// info says how s is loaded: a quantized matrix as it is, and any other tensor with scales or blocks in float32.
// Its errors follow the tensor's name in a sentence.
func (s stored) info() (Info, error) {
	dtype, known := dtypes[s.element]
	_, err := s.group()
	switch {
	case err != nil:
	case !known && s.element != "F64" || dtype == tensor.I8 && s.scale == nil:
		err = fmt.Errorf("as %s, %s", s.element, unreadable)
	case s.shape.Len()%dtype.Block() != 0:
		err = fmt.Errorf("as %s with the shape %v, which is no whole number of blocks; download it again", s.element, s.shape)
	case s.bytes() > len(s.data):
		// With strides of zero, a few bytes could ask for any amount of memory.
		err = errors.New("as an expanded view; save it again after .contiguous()")
	case s.scale != nil:
		err = s.checkScale()
	}
	isMatrix := len(s.shape) == 2 && s.shape.Len() > 0 && s.shape[1]%dtype.Block() == 0
	if dtype.Quantized() && isMatrix || known && !dtype.Quantized() && s.scale == nil {
		return Info{DType: dtype, Shape: s.shape}, err
	}
	return Info{DType: tensor.F32, Shape: s.shape, Computed: true}, err
}

// load returns s as its info method said.
func (s stored) load(info Info) tensor.Tensor {
	t, n := tensor.Tensor{DType: dtypes[s.element], Shape: s.shape, Data: s.rowMajor()}, s.shape.Len()
	if s.element == "F64" {
		t.Data = narrow(t.Data)
	}
	if s.scale != nil && n > 0 {
		rows := slices.Concat(s.shape, []int{1})[0]
		t.Shape, t.Scales = tensor.Shape{rows, n / rows}, s.rowScales(rows)
		t.Group, _ = s.group()
	}
	if !info.Computed {
		return t
	}
	out := tensor.New(tensor.F32, s.shape...)
	t.Decode(out.Floats())
	return out
}

// narrow converts float64 to float32.
func narrow(data []byte) []byte {
	values := make([]float32, len(data)/8)
	for i := range values {
		values[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:])))
	}
	return tensor.Bytes(values)
}

// rowMajor returns the elements in order and aligned: where they lie, if they lie so.
func (s stored) rowMajor() []byte {
	size := max(elementSizes[s.element], 1) // blocks are read a byte at a time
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
