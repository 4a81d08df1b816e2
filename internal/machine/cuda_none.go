//go:build !cuda && !onnxruntime

package machine

import (
	"errors"

	"cosmos/internal/ml/backend"
)

var errWithoutCUDA = errors.New("this cosmos was built without CUDA")

const buildWithCUDA = "on Linux, `make` builds one with it"

func (*Machine) openGPU(int, func() error) (backend.Card, error) {
	return nil, unreachable(errWithoutCUDA, buildWithCUDA)
}

// CountGPUs returns how many GPUs --device cuda:N can name.
func CountGPUs() int { return 0 }

func examineCUDA() (findings []Finding, next string) {
	if expectsGPU() {
		next = "to build cosmos with CUDA, run in its source folder: make"
	}
	return []Finding{{"cuda", errWithoutCUDA.Error() + "; " + buildWithCUDA}}, next
}
