package tensorrt_test

import (
	"testing"

	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/family/anima/animatest"
	"cosmos/internal/onnx"
)

func TestAnimaUnderONNXRuntime(t *testing.T) {
	animatest.Check(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
