package pipeline

import (
	"image"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
)

func TestFiniteFindsABadValueAnywhere(t *testing.T) {
	for dtype, largest := range map[tensor.DType]float32{tensor.F32: math.MaxFloat32, tensor.BF16: 0x1.fep127, tensor.F16: 65504} {
		const n = 1<<20 + 3
		values := tensor.Of(slices.Repeat([]float32{largest, -largest, 0}, n)[:n], n).To(dtype)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := finite(TextStage, values)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; err != nil || took > n/2 {
			t.Errorf("%v: took %d bytes (%v)", dtype, took, err)
		}
		for _, at := range []int{0, 1, 2, 3, n / 2, n - 4, n - 2, n - 1} {
			for _, bad := range []float64{math.Inf(1), math.Inf(-1), math.NaN()} {
				dtype.Encode(values.Slice(at, at+1).Data, []float32{float32(bad)})
				if finite(TextStage, values) == nil {
					t.Errorf("%v: %v at %d was not found", dtype, bad, at)
				}
			}
			clear(values.Slice(at, at+1).Data)
		}
	}
}

func TestPicturesAreTheSameFromEveryFormat(t *testing.T) {
	pixels := tensortest.Random(rand.New(rand.NewPCG(1, 2)), 1, tensor.BF16, 1, 301, 601, 3)
	frame := picture(pixels)
	if !slices.Equal(frame.Pix, picture(pixels.To(tensor.F32)).Pix) {
		t.Error("bf16 and float32 give different pictures")
	}
	back := Pixels([]*image.NRGBA{frame}).Floats()
	for i, x := range pixels.Floats() {
		if math.Abs(float64(back[i]-min(max(x, -1), 1))) > 1.001/255 {
			t.Fatalf("value %d was %v, and came back as %v", i, x, back[i])
		}
	}
}
