// Package backend is the boundary between the networks and the hardware.
//
// A [Device] compiles a graph and runs it. One that runs operator by operator gives [Sequence] its
// steps, each with a [Kernel], and gets the memory plan and the executor. One that compiles whole
// graphs implements [Program] itself.
package backend

import (
	"context"
	"errors"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// ErrLost is wrapped by the errors of a device that has faulted or hung. It can do nothing more until the process is started again.
var ErrLost = errors.New("the GPU is unusable until cosmos is started again")

// ErrOutOfMemory is wrapped by the errors of a card that is full.
var ErrOutOfMemory = errors.New("out of memory")

// A Device holds buffers and runs programs, one at a time.
type Device interface {
	// Name says what runs the programs, for people.
	Name() string
	// Precision is the fastest format for matrix products on this device.
	Precision() tensor.DType
	// FixedShapes reports whether a new shape of attention takes long to compile, so that
	// it is better to pad a text than to follow its length.
	FixedShapes() bool
	// Alloc returns a buffer of zeros.
	Alloc(bytes int64) (Buffer, error)
	// Load makes weights of one shape available, end to end, to a parameter of the given format. The buffer
	// is read-only, and may be their own memory, which must therefore outlive it.
	Load(as tensor.DType, weights ...tensor.Tensor) (Buffer, error)

	Compile(ctx context.Context, g *graph.Graph) (Program, error)
}

type planning struct{}

// ForPlanning returns a context with which Compile gives a program that is only asked for its Scratch. A device
// then builds no engine and checks no kernel, so it is quick, and may be called while another goroutine runs a job.
func ForPlanning(ctx context.Context) context.Context {
	return context.WithValue(ctx, planning{}, true)
}

// OnlyPlanning reports whether ctx comes from [ForPlanning].
func OnlyPlanning(ctx context.Context) bool { return ctx.Value(planning{}) != nil }

// A Card is a device with a memory of its own, which can run out.
type Card interface {
	Device
	// Available returns the bytes that Alloc and Load can still take.
	Available() (int64, error)
}

// A Rated device knows its nominal speed.
type Rated interface {
	// FLOPS returns the floating-point operations a second that the maker gives for dense matrix products.
	FLOPS(precision tensor.DType) float64
}

// FLOPS returns a device's nominal speed, or 0 if it is not [Rated].
func FLOPS(d Device, precision tensor.DType) float64 {
	if rated, ok := d.(Rated); ok {
		return rated.FLOPS(precision)
	}
	return 0
}

// A Quantizer is a device that may have [graph.LinearInt8].
type Quantizer interface{ HasInt8() bool }

// HasInt8 reports whether a device has [graph.LinearInt8].
func HasInt8(d Device) bool {
	q, ok := d.(Quantizer)
	return ok && q.HasInt8()
}

// A Rounder is a device with a faster way to do [tensor.Tensor.Quantize].
type Rounder interface{ Round(dst, src tensor.Tensor) }

// A Dequantizer is a device that may keep quantized weights as they are stored. Its Load then takes them, with their
// scales and rotation, for the weight of a [graph.Linear], which acts as if they had been converted to the parameter's format.
// The parts of a stack may differ in their formats, and so may the layers that one program runs.
type Dequantizer interface{ Keeps(tensor.DType) bool }

// Keeps reports whether a device keeps weights in a quantized format.
func Keeps(d Device, dtype tensor.DType) bool {
	q, ok := d.(Dequantizer)
	return ok && dtype.Quantized() && q.Keeps(dtype)
}

// A Buffer is memory on a device.
type Buffer interface {
	// Slice returns a view, which needs no closing.
	Slice(offset, bytes int64) Buffer
	Write(src []byte) error
	// Read waits for the programs that write the buffer.
	Read(dst []byte) error
	Close() error
}

// A Program is a compiled graph.
type Program interface {
	// Scratch is the memory that Run needs for intermediate values. Nothing in it lasts
	// from one run to the next, so programs can share one block.
	Scratch() int64
	// Run takes the graph's inputs followed by its parameters, and fills its outputs.
	// Inputs that the graph updates are overwritten.
	Run(ctx context.Context, in, out []Buffer, scratch Buffer) error
	Close() error
}
