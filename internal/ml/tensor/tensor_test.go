package tensor_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"cosmos/internal/ml/tensor"
)

func decode(d tensor.DType, bits uint16) float32 {
	t := tensor.New(d, 1)
	binary.LittleEndian.PutUint16(t.Data, bits)
	return t.Floats()[0]
}

func encode(d tensor.DType, x float32) uint16 {
	return binary.LittleEndian.Uint16(tensor.Of([]float32{x}, 1).To(d).Data)
}

func TestKnownValues(t *testing.T) {
	for _, c := range []struct {
		dtype tensor.DType
		bits  uint16
		want  float32
	}{
		{tensor.BF16, 0x3f80, 1}, {tensor.BF16, 0xc049, -3.140625},
		{tensor.F16, 0x3c00, 1}, {tensor.F16, 0xfbff, -65504}, {tensor.F16, 1, 0x1p-24}, {tensor.F16, 0x7c00, float32(math.Inf(1))},
	} {
		if got := decode(c.dtype, c.bits); got != c.want {
			t.Errorf("%v %#x is %g, want %g", c.dtype, c.bits, got, c.want)
		}
	}
}

// Every finite value survives a round trip, and what lies between two goes to the nearer, or to the even one.
func TestRounding(t *testing.T) {
	for d, infinity := range map[tensor.DType]uint16{tensor.BF16: 0x7f80, tensor.F16: 0x7c00} {
		for bits := range infinity - 1 {
			low, high := decode(d, bits), decode(d, bits+1)
			middle := low + (high-low)/2
			got := []uint16{
				encode(d, low), encode(d, -low) ^ 0x8000, encode(d, math.Nextafter32(middle, low)),
				encode(d, middle), encode(d, math.Nextafter32(middle, high)),
			}
			if want := []uint16{bits, bits, bits, bits + bits%2, bits + 1}; !slices.Equal(got, want) {
				t.Fatalf("%v near %g: %x, want %x", d, low, got, want)
			}
		}
		if x := decode(d, encode(d, math.Float32frombits(0x7fffffff))); !math.IsNaN(float64(x)) {
			t.Errorf("%v turns a NaN into %g", d, x)
		}
	}
}

func TestTransposed(t *testing.T) {
	got := tensor.Of([]float32{0, 1, 2, 10, 11, 12}, 2, 1, 3).Transposed(1)
	if !slices.Equal(got.Shape, tensor.Shape{1, 3, 2}) || !slices.Equal(got.Floats(), []float32{0, 10, 1, 11, 2, 12}) {
		t.Errorf("got %v %v", got.Shape, got.Floats())
	}
}
