package tensorrt_test

import (
	"testing"

	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family/cosmos3/mot/mottest"
	"cosmos/internal/model/reasoner/reasonertest"
)

func TestCosmos3UnderONNXRuntime(t *testing.T) {
	mottest.CheckDevice(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}

func TestReasonerUnderONNXRuntime(t *testing.T) {
	reasonertest.Check(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))), tensor.F32, "edge/pictures", "nano/video")
}
