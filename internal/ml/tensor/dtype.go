package tensor

import (
	"fmt"
	"math"
)

// A DType is a floating-point format.
type DType uint8

// The formats that tensors come in. F16 is for stored weights only: Cosmos's
// activations overflow it.
const (
	F32 DType = iota
	BF16
	F16
)

// Size returns the bytes that one element takes.
func (d DType) Size() int {
	if d == F32 {
		return 4
	}
	return 2
}

func (d DType) String() string {
	switch d {
	case F32:
		return "fp32"
	case BF16:
		return "bf16"
	case F16:
		return "fp16"
	}
	return fmt.Sprintf("DType(%d)", uint8(d))
}

// Decode converts len(dst) elements of this format from src.
func (d DType) Decode(dst []float32, src []byte) {
	switch d {
	case F32:
		copy(Bytes(dst), src)
	case BF16:
		for i, bits := range view[uint16](src)[:len(dst)] {
			dst[i] = math.Float32frombits(uint32(bits) << 16)
		}
	case F16:
		for i, bits := range view[uint16](src)[:len(dst)] {
			dst[i] = fromF16(bits)
		}
	}
}

// Encode converts all of src to this format, rounding to the nearest even value.
func (d DType) Encode(dst []byte, src []float32) {
	switch d {
	case F32:
		copy(dst, Bytes(src))
	case BF16:
		out := view[uint16](dst)
		for i, x := range src {
			out[i] = toBF16(x)
		}
	case F16:
		out := view[uint16](dst)
		for i, x := range src {
			out[i] = toF16(x)
		}
	}
}

func toBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40 // rounding could carry a NaN into infinity or zero
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

func fromF16(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	if rest >= 0x7c00 {
		return math.Float32frombits(sign | 0x7f800000 | rest<<13)
	}
	// The product moves the exponent's bias from 15 to 127, and normalises subnormals.
	return math.Float32frombits(sign|rest<<13) * 0x1p112
}

func toF16(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, size := uint16(bits>>16)&0x8000, math.Abs(float64(x))
	switch {
	case math.IsNaN(size):
		return sign | 0x7e00
	case size >= 65520:
		return sign | 0x7c00
	case size < 0x1p-14:
		return sign | uint16(math.RoundToEven(size*0x1p24))
	}
	bits = bits&0x7fffffff - 112<<23
	return sign | uint16((bits+0xfff+bits>>13&1)>>13)
}
