// Package host gives the devices that compute in main memory their buffers.
package host

import (
	"context"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Memory implements the part of a [backend.Device] that all such devices share.
type Memory struct{}

// FixedShapes is false: compiling is free.
func (Memory) FixedShapes() bool { return false }

// HasInt8 implements [backend.Quantizer].
func (Memory) HasInt8() bool { return true }

// Keeps implements [backend.Dequantizer].
func (Memory) Keeps(tensor.DType) bool { return true }

// Alloc maps its memory outside Go's heap, so that Close returns it to the system at once.
func (Memory) Alloc(bytes int64) (backend.Buffer, error) {
	data, err := unix.Mmap(-1, 0, int(max(bytes, 1)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocating %d MiB: %w; try a smaller size, fewer frames or --precision bf16", bytes>>20, err)
	}
	adviseHugePages(uintptr(unsafe.Pointer(&data[0])), len(data))
	return &buffer{data: data[:bytes], mapping: data}, nil
}

// Load copies nothing: kernels read a matrix where it lies, in the format it was stored in.
func (Memory) Load(_ tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	if len(weights) == 1 {
		return &buffer{data: weights[0].Data, stored: &weights[0]}, nil
	}
	return &buffer{stack: weights}, nil
}

type buffer struct {
	data    []byte
	mapping []byte          // what Close unmaps; nil for a view or a weight
	stored  *tensor.Tensor  // a weight, whose format overrides its parameter's
	stack   []tensor.Tensor // in place of data, for weights that lie apart
}

func (b *buffer) Slice(offset, bytes int64) backend.Buffer {
	return &buffer{data: b.data[offset : offset+bytes], stored: b.stored}
}

func (b *buffer) Write(src []byte) error {
	copy(b.data[:len(src)], src)
	return nil
}

func (b *buffer) Read(dst []byte) error {
	copy(dst, b.data[:len(dst)])
	return nil
}

func (b *buffer) Close() error {
	mapping := b.mapping
	*b = buffer{}
	if mapping == nil {
		return nil
	}
	return unix.Munmap(mapping)
}

// as views the buffer as the value v.
func (b *buffer) as(v *graph.Value) tensor.Tensor {
	t := tensor.Tensor{DType: v.DType}
	if b.stored != nil {
		t = *b.stored
	}
	size := t.DType.Bytes(v.Shape.Len())
	t.Shape, t.Data = v.Shape, b.data[:size:size]
	return t
}

// part views the buffer as v at an index of its first axis. An extent of 1 serves every index.
func (b *buffer) part(v *graph.Value, i int) tensor.Tensor {
	if b.stack != nil {
		return b.stack[i]
	}
	t := b.as(v)
	size := len(t.Data) / v.Shape[0]
	t.Shape, t.Data = v.Shape[1:], t.Data[i%v.Shape[0]*size:][:size]
	return t
}

// A Compute function does a step on host tensors. It is given a stack's products one at a time.
type Compute func(ctx context.Context, step backend.Step, out tensor.Tensor, in []tensor.Tensor) error

// Compile returns a program that calls compute for each of the steps that stepsOf finds in g.
func Compile(g *graph.Graph, stepsOf func(*graph.Graph) []backend.Step, compute Compute) (backend.Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	steps := stepsOf(g)
	for i, s := range steps {
		if len(s.In) > 1 && s.In[1].Stack != nil {
			steps[i].Kernel = compute.eachProduct(s)
		} else {
			steps[i].Kernel = compute.once(s)
		}
	}
	return backend.Sequence(g, steps), nil
}

func (compute Compute) once(s backend.Step) backend.Kernel {
	args := make([]tensor.Tensor, len(s.In))
	return func(ctx context.Context, out backend.Buffer, in []backend.Buffer) error {
		for i, arg := range s.In {
			args[i] = in[i].(*buffer).as(arg)
		}
		return compute(ctx, s, out.(*buffer).as(s.Out), args)
	}
}

func (compute Compute) eachProduct(s backend.Step) backend.Kernel {
	args := make([]tensor.Tensor, len(s.In))
	return func(ctx context.Context, out backend.Buffer, in []backend.Buffer) (err error) {
		for i := 0; err == nil && i < s.Out.Shape[0]; i++ {
			for j, arg := range s.In {
				args[j] = in[j].(*buffer).part(arg, i)
			}
			err = compute(ctx, s, out.(*buffer).part(s.Out, i), args)
		}
		return err
	}
}
