//go:build cuda && tensorrt

package machine

import (
	"fmt"

	"cosmos/internal/backend"
	"cosmos/internal/backend/cuda"
	"cosmos/internal/backend/tensorrt"
)

func (m *Machine) openTensorRT(gpu backend.Card) (tensorrt.Library, error) {
	if l := tensorrt.Installed(); l.Path == "" {
		return nil, fmt.Errorf("%w: %w; install TensorRT 11, or name its folder in COSMOS_CUDA_LIBS", errNoTensorRT, l.Err)
	}
	return tensorrt.OnGPU(gpu.(*cuda.Device), m.Observer.Note)
}

func examineTensorRT() (f Finding, usable bool) {
	l := tensorrt.Installed()
	if l.Err != nil {
		return Finding{l.Name, l.Err.Error()}, false
	}
	return Finding{l.Name, l.Version + ", " + l.Path}, true
}
