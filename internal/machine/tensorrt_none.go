//go:build !(cuda && tensorrt) && !onnxruntime

package machine

import (
	"fmt"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/tensorrt"
)

const withoutTensorRT = "this cosmos was built without TensorRT; `make TENSORRT_RTX_INCLUDE=FOLDER` or `make TENSORRT_INCLUDE=FOLDER` builds one with it"

func (*Machine) openTensorRT(backend.Card) (tensorrt.Library, error) {
	return nil, fmt.Errorf("%w: %s", errNoTensorRT, withoutTensorRT)
}

func openBuilder(int, func(string)) (tensorrt.Builder, error) { return nil, errNeedsRTX }

func examineTensorRT() (f Finding, usable func(ordinal int) bool, next string) {
	return Finding{"TensorRT", withoutTensorRT}, func(int) bool { return false }, ""
}
