//go:build cuda && tensorrt

package cli

import (
	"fmt"

	"cosmos/internal/backend"
	"cosmos/internal/backend/cuda"
	"cosmos/internal/backend/tensorrt"
)

func (m *machine) openTensorRT(gpu backend.Card) (tensorrt.Library, error) {
	if l := tensorrt.Installed(); l.Path == "" {
		return nil, fmt.Errorf("%w: %w; install TensorRT 11, or name its folder in COSMOS_CUDA_LIBS", errNoTensorRT, l.Err)
	}
	return tensorrt.OnGPU(gpu.(*cuda.Device), m.console.Note)
}

func examineTensorRT() (f finding, usable bool) {
	l := tensorrt.Installed()
	if l.Err != nil {
		return finding{l.Name, l.Err.Error()}, false
	}
	return finding{l.Name, l.Version + ", " + l.Path}, true
}
