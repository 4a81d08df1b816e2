//go:build cuda

package cuda

import (
	"strings"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/tensor"
)

// FLOPS implements [backend.Rated].
func (d *Device) FLOPS(precision tensor.DType) float64 { return nominalFLOPS(d.gpu.GPU, precision) }

func nominalFLOPS(gpu nvidia.GPU, precision tensor.DType) float64 {
	return float64(gpu.Multiprocessors) * float64(gpu.Kilohertz) * 1e3 * flopsPerCycle(gpu, precision)
}

// flopsPerCycle is for one multiprocessor. bf16 runs on the tensor cores, with sums in float32.
func flopsPerCycle(gpu nvidia.GPU, precision tensor.DType) float64 {
	switch c := gpu.Capability; {
	case precision == tensor.F32 && c <= 80:
		return 128
	case precision == tensor.F32:
		return 256
	case c == 80 || c == 87:
		return 2048
	case c == 90:
		return 4096
	case 100 <= c && c < 120:
		return 8192
	case strings.Contains(gpu.Name, "GeForce"): // these sum in float32 at half the rate
		return 512
	}
	return 1024
}
