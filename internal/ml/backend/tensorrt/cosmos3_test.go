package tensorrt_test

import (
	"testing"

	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/model/family/cosmos3/mot/mottest"
)

func TestCosmos3UnderONNXRuntime(t *testing.T) {
	mottest.CheckDevice(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
