package tensorrt_test

import (
	"testing"

	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/model/family/anima/animatest"
)

func TestAnimaUnderONNXRuntime(t *testing.T) {
	animatest.Check(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
