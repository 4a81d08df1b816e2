//go:build cuda

package cuda

import (
	"math"
	"testing"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/tensor"
)

func TestNominalRatesAreThoseOfTheDataSheets(t *testing.T) {
	for _, c := range []struct {
		gpu        nvidia.GPU
		bf16, fp32 float64 // TFLOP/s
	}{
		{nvidia.GPU{Name: "A100", Capability: 80, Multiprocessors: 108, Kilohertz: 1410e3}, 312, 19.5},
		{nvidia.GPU{Name: "GeForce RTX 4090", Capability: 89, Multiprocessors: 128, Kilohertz: 2520e3}, 165, 82.6},
		{nvidia.GPU{Name: "L40S", Capability: 89, Multiprocessors: 142, Kilohertz: 2520e3}, 362, 91.6},
		{nvidia.GPU{Name: "H100", Capability: 90, Multiprocessors: 132, Kilohertz: 1980e3}, 989, 67},
	} {
		// An H100's tensor cores are rated at a clock that is 8% below its highest.
		for precision, want := range map[tensor.DType]float64{tensor.BF16: c.bf16, tensor.F32: c.fp32} {
			if got := nominalFLOPS(c.gpu, precision) / 1e12; math.Abs(got/want-1) > 0.09 {
				t.Errorf("%s in %v: got %.0f TFLOP/s, want %.0f", c.gpu.Name, precision, got, want)
			}
		}
	}
}
