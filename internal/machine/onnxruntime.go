//go:build onnxruntime

package machine

// With this tag, which is for tests, cosmos has the processor for a GPU and ONNX Runtime for TensorRT.
// That takes whole jobs through the exported models, and needs nothing of NVIDIA's.

import (
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/backend/tensorrt/tensorrttest"
)

func (m *Machine) openGPU(int, func() error) (backend.Card, error) {
	return tensorrttest.Card{Device: m.processor}, nil
}

func (*Machine) openTensorRT(backend.Card) (tensorrt.Library, error) { return tensorrttest.Start() }

// CountGPUs returns how many GPUs --device cuda:N can name.
func CountGPUs() int { return 1 }

func examineCUDA() (findings []Finding, next string) { return nil, "" }

func openBuilder(int, func(string)) (tensorrt.Builder, error) { return nil, errNeedsRTX }

func examineTensorRT() (f Finding, usable func(ordinal int) bool, next string) {
	return Finding{"TensorRT", "ONNX Runtime"}, func(int) bool { return true }, ""
}
