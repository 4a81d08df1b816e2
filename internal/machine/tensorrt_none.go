//go:build !(cuda && tensorrt) && !onnxruntime

package machine

import (
	"fmt"

	"cosmos/internal/backend"
	"cosmos/internal/backend/tensorrt"
)

const withoutTensorRT = "this cosmos was built without TensorRT; `make gpu TENSORRT_INCLUDE=FOLDER` builds one with it"

func (*Machine) openTensorRT(backend.Card) (tensorrt.Library, error) {
	return nil, fmt.Errorf("%w: %s", errNoTensorRT, withoutTensorRT)
}

func examineTensorRT() (f Finding, usable bool) { return Finding{"TensorRT", withoutTensorRT}, false }
