package tensorrt_test

import (
	"testing"

	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/onnx"
	"cosmos/internal/vae/vaetest"
)

func TestWan22UnderONNXRuntime(t *testing.T) {
	vaetest.CheckWan22(t, must(tensorrt.New(processor(), startRuntime(t), options(t, onnx.Standard))))
}
