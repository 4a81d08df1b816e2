//go:build cuda

package cuda

import (
	"context"
	"fmt"
	"math"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
)

// Summer implements [backend.Sampling].
func (d *Device) Summer(context.Context, int) (backend.Summer, error) { return d, nil }

// Sum implements [backend.Summer].
func (d *Device) Sum(out backend.Buffer, n int, factor float64, terms ...backend.Term) error {
	var words [2 + 2*5]uint64
	words[0], words[1] = floatsAt(out, 0, n), math.Float64bits(factor)
	for i, t := range terms {
		words[2+2*i], words[3+2*i] = math.Float64bits(t.Weight), floatsAt(t.Values, 0, n)
	}
	return d.overElements("sum", n, n, words[:])
}

// Move implements [backend.Summer].
func (d *Device) Move(out, in backend.Buffer, b backend.Box) error {
	words := []uint64{0, 0, uint64(b.Extents[1]), uint64(b.Extents[2]), uint64(b.Extents[3])}
	unit := b.Extents[3] // a power of two divides this if it divides each
	for i, place := range []backend.Place{b.To, b.From} {
		span := b.Extents[3]
		for axis, stride := range place.Strides {
			words, span, unit = append(words, uint64(stride)), span+(b.Extents[axis]-1)*stride, unit|stride
		}
		words[i], unit = floatsAt([]backend.Buffer{out, in}[i], place.Offset, span), unit|place.Offset
	}
	return d.overElements("copy", tensor.Shape(b.Extents[:]).Len(), unit, words)
}

// floatsAt returns a kernel's Array for n values from an offset on.
func floatsAt(b backend.Buffer, offset, n int) uint64 {
	return array(AddressOf(b.Slice(4*int64(offset), 4*int64(n))), tensor.F32)
}

// overElements queues at once what the compiler's method of that name would.
func (d *Device) overElements(kernel string, count, unit int, words []uint64) error {
	if count == 0 {
		return nil
	}
	width := widthFor(unit)
	return d.gpu.Do(func() error {
		function, err := d.modules[width].Function(fmt.Sprint(kernel, "_", width))
		if err != nil {
			return err
		}
		return function.Launch(roundUp(count/width, block)/block, block, append([]uint64{uint64(count)}, words...))
	})
}
