package tensor

import (
	"fmt"
	"math"
)

// A DType is a format of numbers.
type DType uint8

// The formats that tensors come in. F16 is for stored weights only: Cosmos's
// activations overflow it.
const (
	F32 DType = iota
	BF16
	F16

	// The rest are quantized, and are for matrices of weights. Nothing is converted to them but by [Tensor.Quantize].
	I8
	F8E4M3
	F8E5M2
	Q4_0 // GGUF's formats, under its names
	Q4_1
	Q5_0
	Q5_1
	Q8_0
	Q4_K
	Q5_K
	Q6_K
)

var dtypeNames = []string{"fp32", "bf16", "fp16", "int8", "fp8_e4m3", "fp8_e5m2", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"}

// Quantized reports whether an element takes about a byte, or less.
func (d DType) Quantized() bool { return d >= I8 }

// Size returns the bytes that one element takes. For GGUF's formats, use Bytes.
func (d DType) Size() int {
	switch {
	case d == F32:
		return 4
	case d.Quantized():
		return 1
	}
	return 2
}

// Block returns the number of elements that are stored together. A row is a whole number of blocks.
func (d DType) Block() int { return max(blockFormats[d].length, 1) }

// Bytes returns the size of n elements.
func (d DType) Bytes(n int) int {
	if d < Q4_0 {
		return n * d.Size()
	}
	return n / d.Block() * blockFormats[d].bytes
}

func (d DType) String() string {
	if int(d) < len(dtypeNames) {
		return dtypeNames[d]
	}
	return fmt.Sprintf("DType(%d)", uint8(d))
}

// Decode converts len(dst) elements of this format from src. It knows of no scales: see [Tensor.Decode].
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
	case I8:
		for i, level := range src[:len(dst)] {
			dst[i] = float32(int8(level))
		}
	case F8E4M3, F8E5M2:
		values := e4m3
		if d == F8E5M2 {
			values = e5m2
		}
		for i, code := range src[:len(dst)] {
			dst[i] = values[code]
		}
	default:
		for f := blockFormats[d]; len(dst) > 0; dst, src = dst[f.length:], src[f.bytes:] {
			f.decode(dst, src)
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
