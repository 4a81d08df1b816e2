//go:build !cuda && !onnxruntime

package machine

import (
	"errors"

	"cosmos/internal/backend"
)

var errWithoutCUDA = errors.New("this cosmos was built without CUDA")

const buildWithCUDA = "`make gpu` builds one with it"

func (*Machine) openGPU(int, func(backend.Device) error) (backend.Card, error) {
	return nil, unreachable(errWithoutCUDA, buildWithCUDA)
}

func countGPUs() int { return 0 }

func examineCUDA() []Finding {
	return []Finding{{"cuda", errWithoutCUDA.Error() + "; " + buildWithCUDA}}
}
