//go:build cuda

package cuda

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
)

type buffer struct {
	gpu     *nvidia.Context
	address nvidia.Address
	bytes   int64
	owned   bool // it is no view
}

// AddressOf returns where one of the device's buffers begins.
func AddressOf(b backend.Buffer) nvidia.Address { return b.(*buffer).address }

// Alloc implements [backend.Device].
func (d *Device) Alloc(bytes int64) (backend.Buffer, error) {
	return d.alloc(bytes, func(at nvidia.Address) error { return d.gpu.Zero(at, bytes) })
}

// Load implements [backend.Device]. The copy runs beside the work that is already queued.
func (d *Device) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	if slices.ContainsFunc(weights, func(t tensor.Tensor) bool { return t.DType.Quantized() && t.DType != as }) {
		return d.loadQuantized(as, weights)
	}
	length := weights[0].Shape.Len()
	bytes := length * as.Size()
	return d.alloc(int64(len(weights)*bytes), func(at nvidia.Address) (err error) {
		for i := 0; err == nil && i < len(weights); i++ {
			t := tensor.Tensor{DType: weights[i].DType, Shape: tensor.Shape{length}, Data: weights[i].Data}
			err = d.gpu.Upload(at+nvidia.Address(i*bytes), bytes, func(dst []byte, from int) {
				mapped.Copy(dst, t.Slice(from/as.Size(), (from+len(dst))/as.Size()).To(as).Data)
			})
		}
		return err
	})
}

func leftAsItIs(nvidia.Address) error { return nil }

func (d *Device) alloc(bytes int64, fill func(nvidia.Address) error) (backend.Buffer, error) {
	b := &buffer{gpu: d.gpu, bytes: bytes}
	err := d.gpu.Do(func() (err error) {
		if b.address, err = d.gpu.Alloc(bytes); err != nil {
			return err
		}
		b.owned = true
		return fill(b.address)
	})
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("%s: %w", d.Name(), err)
	}
	return b, nil
}

func (b *buffer) Slice(offset, bytes int64) backend.Buffer {
	b.check(offset + bytes)
	return &buffer{gpu: b.gpu, address: b.address + nvidia.Address(offset), bytes: bytes}
}

func (b *buffer) Write(src []byte) error {
	b.check(int64(len(src)))
	return b.gpu.Do(func() error { return b.gpu.Write(b.address, src) })
}

func (b *buffer) Read(dst []byte) error {
	b.check(int64(len(dst)))
	return b.gpu.Do(func() error { return b.gpu.Read(dst, b.address) })
}

// CopyFrom implements [safety.Copier].
func (b *buffer) CopyFrom(src backend.Buffer, bytes int64) error {
	b.check(bytes)
	src.(*buffer).check(bytes)
	return b.gpu.Do(func() error { return b.gpu.Copy(b.address, AddressOf(src), bytes) })
}

func (b *buffer) Close() error {
	if !b.owned {
		return nil
	}
	b.owned, b.bytes = false, 0
	return b.gpu.Release(func() error { return b.gpu.Free(b.address) })
}

// check does for a buffer what Go does for a slice. The GPU would overwrite a neighbour in silence.
func (b *buffer) check(end int64) {
	if end > b.bytes {
		panic(fmt.Sprintf("cuda: %d bytes of a buffer of %d", end, b.bytes))
	}
}
