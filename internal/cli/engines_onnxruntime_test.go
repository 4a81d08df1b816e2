//go:build onnxruntime

package cli

// With this tag, the tests' cosmos has the processor for a GPU and ONNX Runtime for TensorRT.
// That takes whole jobs through the exported models, and needs nothing of NVIDIA's.

import (
	"cosmos/internal/backend"
	"cosmos/internal/backend/tensorrt"
	"cosmos/internal/backend/tensorrt/tensorrttest"
	"cosmos/internal/job"
)

func (m *machine) observer() job.Observer { return m.console }

func (m *machine) openGPU(int, func(backend.Device) error) (backend.Card, error) {
	return tensorrttest.Card{Device: m.processor}, nil
}

func (*machine) openTensorRT(backend.Card) (tensorrt.Library, error) { return tensorrttest.Start() }

func examineCUDA() (findings []finding, gpus int) { return nil, 1 }

func examineTensorRT() (f finding, usable bool) { return finding{"TensorRT", "ONNX Runtime"}, true }
