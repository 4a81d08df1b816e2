//go:build !cuda && !onnxruntime

package cli

import (
	"cosmos/internal/backend"
	"cosmos/internal/usage"
)

const withoutCUDA = "this cosmos was built without CUDA; `make gpu` builds one with it"

func (*machine) openGPU(int, func(backend.Device) error) (backend.Card, error) {
	return nil, usage.Errorf("%w: %s", errNoGPU, withoutCUDA)
}

func examineCUDA() (findings []finding, gpus int) { return []finding{{"cuda", withoutCUDA}}, 0 }
