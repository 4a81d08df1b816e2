package tensorrt

import (
	"context"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/onnx"
)

// A Builder makes engines.
type Builder interface {
	// Identity names all about the library and the GPU that ties an engine to them.
	Identity() string
	// Build returns a serialised engine, and the timing cache with what it has learnt.
	Build(ctx context.Context, model []byte, opt BuildOptions, timings []byte) (plan, learnt []byte, err error)
}

// BuildOptions configure one build.
type BuildOptions struct {
	TF32      bool  // float32 products may round their operands to 10 bits
	Workspace int64 // the most bytes that one operation may take for its own use
}

// A Library is TensorRT on one GPU.
type Library interface {
	Builder
	// Card names all about the GPU and its driver that an engine's check and its kernels hold for.
	Card() string
	// Load takes a plan, and what its engine's Kernels returned in an earlier process, or nil.
	Load(plan, kernels []byte, model onnx.Model) (Engine, error)
	// Time waits for the work that run queues, and returns how long the GPU took over it.
	Time(run func() error) (time.Duration, error)

	// Queued wraps each program, so that its Run and Close may call Copy and a Runner's methods.
	Queued(name string, program backend.Program) backend.Program
	Copy(dst, src backend.Buffer, bytes int64) error
}

// An Engine computes one model.
type Engine interface {
	Scratch() int64
	// Runner returns the state of one program's runs.
	Runner() Runner
	// Kernels returns what the library has compiled since it loaded the plan, if anything.
	Kernels() ([]byte, error)
	Close() error
}

// A Runner queues runs of an engine.
type Runner interface {
	// Run takes a buffer for each of the model's inputs, and then for each output. None overlaps another.
	Run(ports []backend.Buffer, scratch backend.Buffer) error
	Close() error
}
