package weights

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"cosmos/internal/tensor"
	"cosmos/internal/usage"
)

// An archive is the Source over one or more mapped files, whatever their format.
type archive struct {
	path     string
	tensors  map[string]stored
	metadata map[string]string
	mappings [][]byte
}

// A stored tensor is a part of a mapped file.
type stored struct {
	element string // as safetensors names them
	shape   tensor.Shape
	data    []byte
}

var dtypes = map[string]tensor.DType{"F32": tensor.F32, "BF16": tensor.BF16, "F16": tensor.F16}

func (a *archive) Names() []string { return slices.Sorted(maps.Keys(a.tensors)) }

func (a *archive) Info(name string) (Info, error) {
	s, ok := a.tensors[name]
	if !ok {
		return Info{}, ErrMissing
	}
	dtype, ok := dtypes[s.element]
	if !ok {
		return Info{}, usage.Errorf("%s holds %s as %s; use a checkpoint in bf16, fp16 or fp32", a.path, name, s.element)
	}
	return Info{dtype, s.shape}, nil
}

func (a *archive) Tensor(name string) (tensor.Tensor, error) {
	info, err := a.Info(name)
	if err != nil {
		return tensor.Tensor{}, err
	}
	data := a.tensors[name].data
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(info.DType.Size()) == 0 {
		return tensor.Tensor{DType: info.DType, Shape: info.Shape, Data: data}, nil
	}
	aligned := tensor.New(info.DType, info.Shape...)
	copy(aligned.Data, data)
	return aligned, nil
}

func (a *archive) Close() error {
	var errs []error
	for _, data := range a.mappings {
		errs = append(errs, unix.Munmap(data))
	}
	a.tensors, a.mappings = nil, nil
	return errors.Join(errs...)
}

// elements is shape.Len for a shape that came from a file: it refuses negative
// extents, and products that no file could hold, even where another extent is zero.
func elements(shape tensor.Shape) (n int, ok bool) {
	const most = 1 << 48
	product := uint64(1)
	for _, extent := range shape {
		high, low := bits.Mul64(product, uint64(max(extent, 1)))
		if extent < 0 || high != 0 || low > most {
			return 0, false
		}
		product = low
	}
	return shape.Len(), true
}
