package tensorrt_test

import (
	"testing"

	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/mot/mottest"
	"cosmos/internal/onnx"
)

func TestCosmos3UnderONNXRuntime(t *testing.T) {
	mottest.CheckDevice(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
