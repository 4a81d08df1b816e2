//go:build cuda && tensorrt

package tensorrt_test

import (
	"errors"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda"
	"cosmos/internal/ml/backend/tensorrt"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/ml/tensor"
)

// A program only queues its runs, and TensorRT's context must outlast them.
func TestTensorRTFinishesTheRunsOfAClosedProgram(t *testing.T) {
	gpu := must(cuda.Open(cuda.Options{}))
	defer gpu.Close()
	device := must(tensorrt.New(gpu, must(tensorrt.OnGPU(gpu, func(string) {})), options(t, onnx.Standard)))
	defer device.Close()

	values, program := []float32{1, 2, 3}, must(device.Compile(t.Context(), doubling(3)))
	x, scratch := must(device.Load(tensor.F32, tensor.Of(values, 3))), must(device.Alloc(program.Scratch()))
	err := errors.Join(program.Run(t.Context(), []backend.Buffer{x}, nil, scratch), program.Close(), x.Read(tensor.Bytes(values)), x.Close(), scratch.Close())
	if err != nil || !slices.Equal(values, []float32{2, 4, 6}) {
		t.Errorf("got %v and %v", values, err)
	}
}
