// Package tensortest helps tests to make and compare tensors.
package tensortest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/tensor"
)

// Random returns normal values with the given deviation.
func Random(rng *rand.Rand, deviation float64, dtype tensor.DType, shape ...int) tensor.Tensor {
	values := make([]float32, tensor.Shape(shape).Len())
	for i := range values {
		values[i] = float32(rng.NormFloat64() * deviation)
	}
	return tensor.Of(values, shape...).To(dtype)
}

// Quantized returns a matrix of random bytes in a quantized format. Its values are finite, and about 1 at most.
func Quantized(rng *rand.Rand, dtype tensor.DType, rows, cols int) tensor.Tensor {
	t, values := tensor.New(dtype, rows, cols), make([]float32, dtype.Block())
	limit := float32(1)
	if dtype.Block() == 1 {
		limit, t.Scales = 128, make([]float32, rows)
	}
	for i := range t.Scales {
		t.Scales[i] = (1 + rng.Float32()) / limit
	}
	for block := range slices.Chunk(t.Data, dtype.Bytes(len(values))) {
		for fits := false; !fits; {
			for i := range block {
				block[i] = byte(rng.Uint32())
			}
			dtype.Decode(values, block)
			fits = max(slices.Max(values), -slices.Min(values)) <= limit
		}
	}
	return t
}

// Close fails the test unless ‖got − want‖ is at most tolerance·‖want‖. So that a few
// wrong elements cannot hide among many, none may be off by more than ten times the
// tolerance, relative to its own size plus the typical one.
func Close(t testing.TB, name string, got, want tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape, want.Shape) {
		t.Fatalf("%s has shape %v, want %v", name, got.Shape, want.Shape)
	}
	g, w := got.Floats(), want.Floats()
	var off, size float64
	for i := range w {
		off += math.Pow(float64(g[i])-float64(w[i]), 2)
		size += math.Pow(float64(w[i]), 2)
	}
	if testing.Verbose() {
		t.Logf("%s is off by %.2g", name, math.Sqrt(off/size))
	}
	if !(off <= tolerance*tolerance*size) {
		t.Fatalf("%s is off by %.2g, limit %.2g", name, math.Sqrt(off/size), tolerance)
	}
	typical := math.Sqrt(size / float64(len(w)))
	for i := range w {
		if math.Abs(float64(g[i]-w[i])) > 10*tolerance*(math.Abs(float64(w[i]))+typical) {
			t.Fatalf("%s: element %d is %g, want %g", name, i, g[i], w[i])
		}
	}
}

// Stack joins tensors of one shape along a new first axis, in the given format.
func Stack(as tensor.DType, parts []tensor.Tensor) tensor.Tensor {
	stack := tensor.Tensor{DType: as, Shape: append(tensor.Shape{len(parts)}, parts[0].Shape...)}
	for _, t := range parts {
		stack.Data = append(stack.Data, t.To(as).Data...)
	}
	return stack
}
