//go:build cuda

package cuda

import (
	"errors"
	"fmt"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
)

// Keeps implements [backend.Dequantizer]. Before each run of a program, its quantized weights are widened into
// a workspace that all programs share. The operators, and TensorRT's engines, then see ordinary ones.
func (*Device) Keeps(dtype tensor.DType) bool { return tensor.I8 <= dtype && dtype <= tensor.Q6_K }

// largestGroup is the largest rotation that a warp can undo.
const largestGroup = 256

// alignment is that of an allocation, which the libraries may assume of a weight.
const alignment = 256

// A quantizedBuffer holds matrices in their stored formats, and stands for them in the format as.
type quantizedBuffer struct {
	backend.Buffer
	device      *Device
	as          tensor.DType
	rows, width int
	matrices    []storedMatrix
}

type storedMatrix struct {
	dtype        tensor.DType
	group        int
	data, scales int64 // where they are in the buffer. The scales are at 0 if there are none
}

func (d *Device) loadQuantized(as tensor.DType, weights []tensor.Tensor) (_ backend.Buffer, err error) {
	b := &quantizedBuffer{device: d, as: as, rows: weights[0].Shape[0], width: weights[0].Shape[1]}
	pieces, end := map[int64][]byte{}, int64(0)
	add := func(data []byte) (at int64) {
		at, end = end, end+roundUp(int64(len(data)), 16)
		pieces[at] = data
		return at
	}
	for _, t := range weights {
		if !t.DType.Quantized() || t.Group > largestGroup {
			t = t.To(as)
		}
		m := storedMatrix{dtype: t.DType, group: t.Group, data: add(t.Data)}
		if t.Scales != nil {
			m.scales = add(tensor.Bytes(t.Scales))
		}
		b.matrices = append(b.matrices, m)
	}
	b.Buffer, err = d.alloc(end, func(start nvidia.Address) error {
		for at, data := range pieces {
			if err := d.gpu.Upload(start+nvidia.Address(at), len(data), func(dst []byte, from int) { mapped.Copy(dst, data[from:]) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	d.quantized++
	return b, nil
}

// Close frees the workspace too, if no other buffer needs it.
func (b *quantizedBuffer) Close() error {
	err, d := b.Buffer.Close(), b.device
	if b.matrices != nil {
		b.matrices = nil
		d.quantized--
	}
	if d.quantized == 0 {
		err = errors.Join(err, d.workspace.Close())
	}
	return err
}

func (b *quantizedBuffer) matrixBytes() int64 { return int64(b.as.Bytes(b.rows * b.width)) }

// widened returns a program's operands with places in the workspace for the quantized ones. fill queues the work that fills those.
func (d *Device) widened(in []backend.Buffer) (operands []backend.Buffer, fill func() error, err error) {
	type place struct {
		operand       int
		offset, bytes int64
	}
	var places []place
	var total int64
	for i, operand := range in {
		if b, ok := operand.(*quantizedBuffer); ok {
			bytes := int64(len(b.matrices)) * b.matrixBytes()
			places, total = append(places, place{i, total, bytes}), total+roundUp(bytes, alignment)
		}
	}
	if err := d.growWorkspace(total); err != nil {
		return nil, nil, err
	}
	operands = slices.Clone(in)
	for _, p := range places {
		operands[p.operand] = d.workspace.Slice(p.offset, p.bytes)
	}
	return operands, func() (err error) {
		for _, p := range places {
			err = errors.Join(err, in[p.operand].(*quantizedBuffer).widen(AddressOf(operands[p.operand])))
		}
		return err
	}, nil
}

func (d *Device) growWorkspace(bytes int64) error {
	if bytes <= d.workspace.bytes {
		return nil
	}
	if err := d.workspace.Close(); err != nil {
		return err
	}
	if available, err := d.Available(); err == nil && available < bytes && d.options.Evict != nil {
		if err := d.options.Evict(); err != nil {
			return err
		}
	}
	grown, err := d.alloc(bytes, leftAsItIs)
	if err == nil {
		d.workspace = *grown.(*buffer)
	}
	return err
}

func (b *quantizedBuffer) widen(to nvidia.Address) error {
	gpu, from, width := b.device.gpu, AddressOf(b.Buffer), widthFor(b.width)
	kernel, err := b.device.modules[width].Function(fmt.Sprint("dequantize_", width))
	for i := 0; err == nil && i < len(b.matrices); i++ {
		m, out := b.matrices[i], to+nvidia.Address(int64(i)*b.matrixBytes())
		data, scales := from+nvidia.Address(m.data), uint64(0)
		if m.dtype == b.as {
			err = gpu.Copy(out, data, b.matrixBytes())
			continue
		}
		if m.scales != 0 {
			scales = uint64(from) + uint64(m.scales)
		}
		threads := b.rows * roundUp(b.width, runLength) / runLength
		err = kernel.Launch(roundUp(threads, block)/block, block, []uint64{uint64(b.rows), uint64(b.width), array(out, b.as),
			uint64(data), uint64(m.dtype.Bytes(b.width)), uint64(m.dtype), scales, uint64(m.group)})
	}
	return err
}
