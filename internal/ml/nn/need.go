package nn

import (
	"context"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A Need is the memory that a network takes on a card.
type Need struct {
	Fixed int64 // weights, texts and modulations
	Sized int64 // the rest, which is about in proportion to the pixels

	Layers int   // that can be streamed
	Layer  int64 // the weights of each
}

// Bytes returns the total when so many layers are streamed, of which two are on the card at a time.
func (n Need) Bytes(streamed int) int64 { return n.Fixed + n.Sized - int64(max(streamed-2, 0))*n.Layer }

// page is the unit in which NVIDIA's driver serves all but small allocations.
const page = 2 << 20

// Bytes returns the memory that some values take, each in a buffer of its own.
func Bytes(lists ...[]*graph.Value) (total int64) {
	for _, v := range slices.Concat(lists...) {
		total += inPages(v.Bytes())
	}
	return total
}

func inPages(bytes int64) int64 {
	if bytes > page/2 {
		return (bytes + page - 1) / page * page
	}
	return bytes
}

// Bytes returns the memory that the parameters of some graphs take, in the formats in which the device will hold them.
func (w *Weights) Bytes(prefix string, graphs ...*graph.Graph) (total int64) {
	for _, g := range graphs {
		g.Quantize(w.Quantization)
		for _, param := range g.Params {
			total += inPages(w.paramBytes(prefix, param))
		}
	}
	return total
}

// LayerBytes is the mean of Bytes over some layers, which a checkpoint may store in different formats.
func (w *Weights) LayerBytes(layers int, prefix func(layer int) string, graphs ...*graph.Graph) int64 {
	var total int64
	for layer := range layers {
		total += w.Bytes(prefix(layer), graphs...)
	}
	return (total + int64(layers) - 1) / int64(layers)
}

// KeepsQuantized reports whether the device holds any of the weights in the quantized format that they are stored in.
func (w *Weights) KeepsQuantized() bool {
	return w.Source != nil && slices.ContainsFunc(w.Source.Names(), func(name string) bool {
		info, _ := w.Source.Info(name)
		return backend.Keeps(w.Device, info.DType)
	})
}

// Widened returns the most that the weights of one of the graphs take in floating point.
func Widened(q graph.Quantization, graphs []*graph.Graph) (bytes int64) {
	for _, g := range graphs {
		g.Quantize(q)
		bytes = max(bytes, Bytes(slices.DeleteFunc(slices.Clone(g.Params), func(v *graph.Value) bool { return !v.Matrix || v.DType == tensor.I8 })))
	}
	return bytes
}

func (w *Weights) paramBytes(prefix string, param *graph.Value) (bytes int64) {
	if w.Source == nil || !param.Matrix || param.DType == tensor.I8 {
		return param.Bytes()
	}
	names, shape := param.Tensors()
	for _, name := range names {
		info, _ := w.Source.Info(prefix + name) // one that is missing counts as not quantized
		bytes += storedBytes(w.Device, info.DType, shape, param.DType)
	}
	return bytes
}

// storedBytes returns the size on a device of a tensor that is loaded for a parameter of the format as.
func storedBytes(d backend.Device, stored tensor.DType, shape tensor.Shape, as tensor.DType) int64 {
	if stored != as && backend.Keeps(d, stored) {
		return int64(stored.Bytes(shape.Len()) + 4*shape[0]) // with any scales
	}
	return int64(as.Bytes(shape.Len()))
}

// Scratch returns the scratch memory of a session that runs the graphs.
func (w *Weights) Scratch(ctx context.Context, graphs ...*graph.Graph) (bytes int64, err error) {
	for _, g := range graphs {
		g.Quantize(w.Quantization)
		program, err := w.Device.Compile(ctx, g)
		if err != nil {
			return 0, err
		}
		bytes = max(bytes, program.Scratch())
		if err := program.Close(); err != nil {
			return 0, err
		}
	}
	return bytes, nil
}
