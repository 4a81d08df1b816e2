// Package tensor holds dense row-major arrays in host memory.
//
// Elements are little-endian, as in every checkpoint format and on every
// processor that cosmos supports.
package tensor

import (
	"fmt"
	"strings"
	"unsafe"
)

// A Shape lists a tensor's extents, outermost first.
type Shape []int

// Len returns the number of elements.
func (s Shape) Len() int {
	n := 1
	for _, extent := range s {
		n *= extent
	}
	return n
}

// Last returns the innermost extent.
func (s Shape) Last() int { return s[len(s)-1] }

func (s Shape) String() string {
	return strings.ReplaceAll(fmt.Sprint([]int(s)), " ", ", ")
}

// A Tensor is a typed view of bytes. Data may be a read-only file mapping,
// and must be aligned to its element size.
type Tensor struct {
	DType DType
	Shape Shape
	Data  []byte

	// A quantized matrix may have a factor for each row, and rows that were rotated in groups of columns: see [Rotate].
	Scales []float32
	Group  int
}

// New returns a tensor of zeros.
func New(dtype DType, shape ...int) Tensor {
	size := dtype.Bytes(Shape(shape).Len())
	return Tensor{DType: dtype, Shape: shape, Data: Bytes(make([]float32, (size+3)/4))[:size]}
}

// Of returns a float32 tensor that shares values' memory.
func Of(values []float32, shape ...int) Tensor {
	if len(values) != Shape(shape).Len() {
		panic(fmt.Sprintf("tensor: %d values for shape %v", len(values), Shape(shape)))
	}
	return Tensor{DType: F32, Shape: shape, Data: Bytes(values)}
}

// Floats returns the elements: t's own memory if it is float32, a copy otherwise.
func (t Tensor) Floats() []float32 {
	if t.DType == F32 {
		return Floats(t.Data)
	}
	values := make([]float32, t.Shape.Len())
	t.Decode(values)
	return values
}

// Decode sets dst to all the elements, with any scales applied and any rotation undone.
func (t Tensor) Decode(dst []float32) {
	dst = dst[:t.Shape.Len()]
	t.DType.Decode(dst, t.Data)
	for i, scale := range t.Scales {
		row := dst[i*t.Shape[1]:][:t.Shape[1]]
		for j := range row {
			row[j] *= scale
		}
		Rotate(row, t.Group)
	}
}

// To returns t in another format, or t itself if it has that format.
func (t Tensor) To(dtype DType) Tensor {
	if t.DType == dtype {
		return t
	}
	out := New(dtype, t.Shape...)
	dtype.Encode(out.Data, t.Floats())
	return out
}

// Slice returns a view of the indices [from, to) of the first axis.
func (t Tensor) Slice(from, to int) Tensor {
	stride := t.DType.Bytes(t.Shape[1:].Len())
	t.Shape, t.Data = append(Shape{to - from}, t.Shape[1:]...), t.Data[from*stride:to*stride]
	if t.Scales != nil {
		t.Scales = t.Scales[from:to]
	}
	return t
}

// Transposed returns a float32 copy with the axes before split moved behind the rest.
// It converts between channels-first (split 1) and channels-last (split rank-1).
func (t Tensor) Transposed(split int) Tensor {
	outer, inner := t.Shape[:split], t.Shape[split:]
	out := New(F32, append(append(Shape{}, inner...), outer...)...)
	dst, rows, cols := out.Floats(), outer.Len(), inner.Len()
	for i, x := range t.Floats() {
		dst[i%cols*rows+i/cols] = x
	}
	return out
}

// Bytes returns the memory of values.
func Bytes(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}

// Floats returns data's memory as float32 values.
func Floats(data []byte) []float32 { return view[float32](data) }

func view[T float32 | uint16](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}
