//go:build cgo

package ggml

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
)

// A buffer is as many allocations as its size takes, end to end.
type buffer struct {
	device  *Device
	extents []extent
	owned   bool // it is no view
}

// An extent is some bytes of an allocation.
type extent struct {
	memory lib.Buffer
	layout
}

// A layout is all of an extent that a lowering depends on.
type layout struct {
	offset, bytes int64
	quantized     format // of weights that are kept as they were stored
}

// layoutsOf returns those that Alloc gives. The runs of a quantized format are not cut.
func (l limits) layoutsOf(bytes int64, quantized format) (layouts []layout) {
	most := l.largest - l.largest%max(quantized.size, 1)
	for ; bytes > 0; bytes -= most {
		layouts = append(layouts, layout{0, min(bytes, most), quantized})
	}
	return layouts
}

// Alloc implements [backend.Device].
func (d *Device) Alloc(bytes int64) (backend.Buffer, error) {
	b, err := d.alloc(d.layoutsOf(bytes, format{}), lib.Buffer.Clear)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (d *Device) alloc(layouts []layout, prepare func(lib.Buffer)) (*buffer, error) {
	b := &buffer{device: d, owned: true}
	err := d.do(func() error {
		for _, l := range layouts {
			// A driver may let an allocation spill to the host, or to its swap.
			memory, ok := lib.Buffer{}, d.used+l.bytes <= d.capacity
			if ok {
				memory, ok = d.queue.Alloc(aligned(l.bytes))
			}
			if !ok {
				return fmt.Errorf("%s: allocating %s: %w", d.Name(), humanize.Bytes(uint64(l.bytes)), backend.ErrOutOfMemory)
			}
			prepare(memory)
			b.extents, d.used = append(b.extents, extent{memory, l}), d.used+l.bytes
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Keeps implements [backend.Dequantizer], for GGUF's formats.
func (*Device) Keeps(dtype tensor.DType) bool {
	_, known := numbers[dtype]
	return known
}

// Load implements [backend.Device].
func (d *Device) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	length := weights[0].Shape.Len()
	kept := func(t tensor.Tensor) bool { return backend.Keeps(d, t.DType) }
	layouts := d.layoutsOf(int64(len(weights)*as.Bytes(length)), format{})
	if slices.ContainsFunc(weights, kept) { // each part of the stack then has extents of its own
		layouts = nil
		for _, t := range weights {
			if kept(t) {
				layouts = append(layouts, d.layoutsOf(int64(len(t.Data)), formatOf(t.DType))...)
			} else {
				layouts = append(layouts, d.layoutsOf(int64(as.Bytes(length)), format{})...)
			}
		}
	}
	b, err := d.alloc(layouts, func(lib.Buffer) {})
	if err != nil {
		return nil, err
	}

	var staging []byte
	var offset int64
	for _, t := range weights {
		for _, rows := range spans(t.Shape[0], fit(1<<20, t.Shape[1:].Len())) {
			part := t.Slice(rows.from, rows.end())
			if !kept(t) {
				part = part.To(as)
			}
			// Go reads the file, since it survives one that has been cut short, and C does not.
			staging = append(staging[:0], part.Data...)
			if err := b.Slice(offset, int64(len(staging))).Write(staging); err != nil {
				return nil, errors.Join(err, b.Close())
			}
			offset += int64(len(staging))
		}
		if d.gpu.Shared { // or the weight would be resident twice
			mapped.Evict(t.Data)
		}
	}
	return b, nil
}

func (b *buffer) Slice(offset, bytes int64) backend.Buffer {
	return &buffer{device: b.device, extents: b.within(offset, bytes)}
}

// within returns the extents of some bytes. It does for a buffer what Go does for a slice: ggml would end the process.
func (b *buffer) within(offset, bytes int64) (extents []extent) {
	for _, e := range b.extents {
		if skipped := min(offset, e.bytes); bytes > 0 && skipped < e.bytes {
			e.offset, e.bytes = e.offset+skipped, min(e.bytes-skipped, bytes)
			extents, offset, bytes = append(extents, e), 0, bytes-e.bytes
		} else {
			offset -= skipped
		}
	}
	if bytes > 0 {
		panic(fmt.Sprintf("ggml: %d bytes beyond the end of a buffer", bytes))
	}
	return extents
}

func (b *buffer) Write(src []byte) error { return b.transfer(src, lib.Buffer.Write) }

func (b *buffer) Read(dst []byte) error { return b.transfer(dst, lib.Buffer.Read) }

// mostInATransfer bounds the staging buffer that ggml keeps.
const mostInATransfer = 32 << 20

func (b *buffer) transfer(data []byte, move func(lib.Buffer, int64, []byte)) error {
	return b.device.do(func() error {
		for _, e := range b.within(0, int64(len(data))) {
			for _, s := range spans(int(e.bytes), mostInATransfer) {
				move(e.memory, e.offset+int64(s.from), data[s.from:s.end()])
			}
			data = data[e.bytes:]
		}
		return nil
	})
}

func (b *buffer) Close() error {
	if !b.owned {
		return nil
	}
	extents := b.extents
	b.extents, b.owned = nil, false
	return b.device.do(func() error {
		for _, e := range extents {
			e.memory.Free()
			b.device.used -= e.bytes
		}
		return nil
	})
}

func (b *buffer) bytes() (total int64) {
	for _, e := range b.extents {
		total += e.bytes
	}
	return total
}
