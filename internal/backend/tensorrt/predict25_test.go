package tensorrt_test

import (
	"testing"

	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/family/predict25/predict25test"
	"cosmos/internal/onnx"
)

func TestPredict25UnderONNXRuntime(t *testing.T) {
	predict25test.Check(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
