// Package host gives the devices that compute in main memory their buffers.
package host

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"cosmos/internal/backend"
	"cosmos/internal/graph"
	"cosmos/internal/tensor"
)

// Memory implements the part of a [backend.Device] that all such devices share.
type Memory struct{}

// FixedShapes is false: compiling is free.
func (Memory) FixedShapes() bool { return false }

// Alloc maps its memory outside Go's heap, so that Close returns it to the system at once.
func (Memory) Alloc(bytes int64) (backend.Buffer, error) {
	data, err := unix.Mmap(-1, 0, int(max(bytes, 1)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocating %d MiB: %w; try a smaller size, fewer frames or --precision bf16", bytes>>20, err)
	}
	preferHugePages(data)
	return &buffer{data: data[:bytes], mapping: data}, nil
}

// Load copies nothing: kernels read a matrix where it lies, in the format it was stored in.
func (Memory) Load(t tensor.Tensor, _ tensor.DType) (backend.Buffer, error) {
	return &buffer{data: t.Data, stored: &t.DType}, nil
}

type buffer struct {
	data    []byte
	mapping []byte        // what Close unmaps; nil for a view or a weight
	stored  *tensor.DType // a weight's format, which overrides its parameter's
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
	dtype := v.DType
	if b.stored != nil {
		dtype = *b.stored
	}
	size := v.Shape.Len() * dtype.Size()
	return tensor.Tensor{DType: dtype, Shape: v.Shape, Data: b.data[:size:size]}
}

// Compile returns a program that calls compute for each node of g, with host tensors.
func Compile(g *graph.Graph, compute func(ctx context.Context, node *graph.Value, out tensor.Tensor, in []tensor.Tensor) error) (backend.Program, error) {
	return backend.Compile(g, func(node *graph.Value) (backend.Kernel, error) {
		args := make([]tensor.Tensor, len(node.Args))
		return func(ctx context.Context, out backend.Buffer, in []backend.Buffer) error {
			for i, arg := range node.Args {
				args[i] = in[i].(*buffer).as(arg)
			}
			return compute(ctx, node, out.(*buffer).as(node), args)
		}, nil
	})
}
