package nn

import (
	"errors"
	"fmt"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/mapped"
)

// Weights is one network's checkpoint on one device. A tensor is loaded when a graph
// first needs it, and stays until Release, or until a [SharedCard] needs its place.
type Weights struct {
	Source    weights.Source
	Device    backend.Device
	Precision tensor.DType
	// Quantization applies to the sessions that are opened from now on.
	Quantization graph.Quantization
	Cache        *Int8Cache

	loaded   map[string]backend.Buffer
	loadedAs graph.Quantization
	rounded  map[string]rounded
	streamed []string // prefixes
}

// Stream makes so many of a network's layers pass through the device at each run, and not stay.
// They are spread among the others, so that each arrives while those compute. No session may be open.
func (w *Weights) Stream(count, layers int, prefix func(layer int) string) error {
	if count == len(w.streamed) {
		return nil
	}
	w.streamed = make([]string, count)
	for i := range count {
		w.streamed[i] = prefix(i * layers / count)
	}
	return w.Release()
}

// buffer returns the value of a parameter.
func (w *Weights) buffer(prefix string, param *graph.Value) (backend.Buffer, error) {
	name := prefix + param.Name
	if b, ok := w.loaded[name]; ok {
		return b, nil
	}
	b, err := w.load(prefix, param)
	if err != nil {
		return nil, err
	}
	if w.loaded == nil {
		w.loaded = map[string]backend.Buffer{}
	}
	w.loaded[name] = b
	return b, nil
}

// load is buffer for a caller that will close the result.
func (w *Weights) load(prefix string, param *graph.Value) (_ backend.Buffer, err error) {
	weight, get := param, w.tensor
	if param.ScalesOf != nil {
		weight, get = param.ScalesOf, w.scales
	} else if param.DType == tensor.I8 {
		get = w.levels
	}
	names, _ := weight.Tensors()
	parts := make([]tensor.Tensor, len(names))
	for i, name := range names {
		if parts[i], err = get(prefix+name, weight); err != nil {
			return nil, fmt.Errorf("%s: %w", prefix+name, err)
		}
	}
	b, err := w.Device.Load(param.DType, parts...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", prefix+param.Name, err)
	}
	return b, nil
}

func (w *Weights) tensor(name string, param *graph.Value) (tensor.Tensor, error) {
	_, shape := param.Tensors()
	t, computed, err := w.read(name, shape)
	if err != nil {
		return t, err
	}
	// A device may keep t itself. That is free for a view of a file, but not for a merged weight.
	if computed || t.DType.Quantized() && (!param.Matrix || !backend.Keeps(w.Device, t.DType)) {
		t = t.To(param.DType)
	}
	return t, nil
}

// read returns a tensor of the checkpoint, and whether it is [weights.Info.Computed].
func (w *Weights) read(name string, shape tensor.Shape) (t tensor.Tensor, computed bool, err error) {
	if t, err = w.Source.Tensor(name); err != nil {
		return t, false, err
	}
	if !slices.Equal(t.Shape, shape) {
		return t, false, fmt.Errorf("has shape %v, want %v", t.Shape, shape)
	}
	info, _ := w.Source.Info(name) // a Source that makes up tensors need not describe them
	return t, info.Computed, nil
}

// Evict takes the files' pages of a graph's weights out of the host's resident memory, until they are next read.
func (w *Weights) Evict(prefix string, g *graph.Graph) {
	layout := Layout{}
	layout.Add(prefix, g)
	for name := range layout {
		if entry := w.rounded[name].entry; entry != nil {
			mapped.Evict(entry.Data)
		} else if info, err := w.Source.Info(name); err == nil && !info.Computed {
			t, _ := w.Source.Tensor(name) // one that cannot be read has no pages
			mapped.Evict(t.Data)
		}
	}
}

// Release frees the device's copies. The Source stays open, and w can be used again.
func (w *Weights) Release() error {
	var err error
	for _, b := range w.loaded {
		err = errors.Join(err, b.Close())
	}
	for _, r := range w.rounded {
		if r.entry != nil {
			err = errors.Join(err, r.entry.Close())
		}
	}
	w.loaded, w.rounded = nil, nil
	w.pin()
	return err
}
