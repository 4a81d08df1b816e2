package tensorrt_test

import (
	"testing"

	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/vae/vaetest"
)

func TestWan22UnderONNXRuntime(t *testing.T) {
	vaetest.CheckWan22(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
