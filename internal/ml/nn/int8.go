package nn

import (
	"cmp"
	"fmt"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cores"
	"cosmos/internal/sys/mapped"
)

// A rounded weight is one in 8 bits, for [graph.LinearInt8].
type rounded struct {
	tensor.Tensor
	entry *mapped.File // the cache's file that it lies in, if it does
}

// levels returns the first of the two operands that a weight becomes.
func (w *Weights) levels(name string, param *graph.Value) (tensor.Tensor, error) {
	r, err := w.round(name, param)
	return tensor.Tensor{DType: tensor.I8, Shape: r.Shape, Data: r.Data}, err
}

// scales returns the second. The device has the levels by now, so only a file's mapping is worth keeping.
func (w *Weights) scales(name string, param *graph.Value) (tensor.Tensor, error) {
	r, err := w.round(name, param)
	if r.entry == nil {
		delete(w.rounded, name)
	}
	return tensor.Of(r.Scales, len(r.Scales)), err
}

func (w *Weights) round(name string, param *graph.Value) (r rounded, err error) {
	if r, ok := w.rounded[name]; ok {
		return r, nil
	}
	_, shape := param.Tensors()
	r, found := w.Cache.get(name, shape, param.Group)
	if !found {
		if r, err = w.quantize(name, shape, param.Group); err != nil {
			return rounded{}, err
		}
	}
	if w.rounded == nil {
		w.rounded = map[string]rounded{}
	}
	w.rounded[name] = r
	return r, nil
}

// quantize rounds a weight once, with any LoRAs merged in float32. A file that has it in the right form serves as it is.
func (w *Weights) quantize(name string, shape tensor.Shape, group int) (rounded, error) {
	t, computed, err := w.read(name, shape)
	if err != nil || t.DType == tensor.I8 && t.Group == group {
		return rounded{Tensor: t}, err
	}
	defer mapped.Evict(t.Data)
	if w.loadedAs == graph.UnrotatedInt8 && (computed || t.DType.Quantized()) {
		t = t.To(w.Precision) // as when the records that ask for this were made
	}
	out := tensor.NewInt8(shape[0], shape[1], group)
	if fast, ok := w.Device.(backend.Rounder); ok {
		fast.Round(out, t)
	} else {
		roundRows(out, t)
	}
	if err := w.Source.Check(); err != nil {
		return rounded{}, err
	}
	return w.Cache.put(name, out), nil
}

// check fails if a file that the weights lie in has changed.
func (w *Weights) check() error {
	if w.Source == nil {
		return nil
	}
	return cmp.Or(w.Source.Check(), w.checkCache())
}

// checkCache returns an error if an entry vanished while in use, as when another machine trims a shared cache.
func (w *Weights) checkCache() error {
	for _, r := range w.rounded {
		if r.entry != nil && r.entry.Faulted() {
			return fmt.Errorf("rounded weights in %s became unreadable while in use; run the job again", w.Cache.Folder.Path)
		}
	}
	return nil
}

func roundRows(dst, src tensor.Tensor) {
	const rows = 64
	var workers errgroup.Group
	workers.SetLimit(cores.Allowed)
	for from := 0; from < dst.Shape[0]; from += rows {
		workers.Go(func() error {
			defer mapped.Guard(nil)() // the Source's Check reports it
			to := min(from+rows, dst.Shape[0])
			dst.Slice(from, to).Quantize(src.Slice(from, to))
			return nil
		})
	}
	_ = workers.Wait()
}
