package tensorrt

import (
	"context"

	"cosmos/internal/backend"
	"cosmos/internal/onnx"
)

// A Library is TensorRT on one GPU.
type Library interface {
	// Identity names all about the library and the GPU that ties an engine to them.
	Identity() string
	// Build returns a serialised engine, and the timing cache with what it has learnt.
	// With tf32, float32 products may round their operands to 10 bits.
	Build(ctx context.Context, model []byte, tf32 bool, timings []byte) (plan, learnt []byte, err error)
	Load(plan []byte, model onnx.Model) (Engine, error)

	// Queued wraps each program, so that its Run and Close may call Copy and a Runner's methods.
	Queued(name string, program backend.Program) backend.Program
	Copy(dst, src backend.Buffer, bytes int64) error
}

// An Engine computes one model.
type Engine interface {
	Scratch() int64
	// Runner returns the state of one program's runs.
	Runner() Runner
	Close() error
}

// A Runner queues runs of an engine.
type Runner interface {
	// Run takes a buffer for each of the model's inputs, and then for each output. None overlaps another.
	Run(ports []backend.Buffer, scratch backend.Buffer) error
	Close() error
}
