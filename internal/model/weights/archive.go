package weights

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"slices"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
	"cosmos/internal/sys/usage"
)

// An Archive is the [Source] over one or more mapped files, whatever their format.
type Archive struct {
	Path     string            // the file, or the index of the shards
	Format   string            // "safetensors", "pytorch" or "gguf"
	Metadata map[string]string // a single safetensors file's __metadata__, or a GGUF file's strings

	tensors map[string]stored
	files   []*mapped.File
}

// Names implements [Source]. It lists tensors of every type, readable or not.
func (a *Archive) Names() []string { return slices.Sorted(maps.Keys(a.tensors)) }

// Info implements [Source].
func (a *Archive) Info(name string) (Info, error) {
	s, ok := a.tensors[name]
	if !ok {
		return Info{}, ErrMissing
	}
	info, err := s.info()
	if err != nil {
		return Info{}, usage.Errorf("%s holds %s %w", a.Path, name, err)
	}
	return info, nil
}

// Tensor implements [Source]. The result is a view of the file unless the tensor
// is misaligned, strided or [Info.Computed]; a copy is made anew on each call.
func (a *Archive) Tensor(name string) (tensor.Tensor, error) {
	info, err := a.Info(name)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return a.tensors[name].load(info), nil
}

// Stored returns a tensor's shape and the type of its elements in the file, as
// safetensors names them: "BF16", "F8_E4M3", "I64" and so on.
func (a *Archive) Stored(name string) (element string, shape tensor.Shape) {
	return a.tensors[name].element, a.tensors[name].shape
}

// Bytes returns the part of the file that holds a tensor, whatever its type and layout.
func (a *Archive) Bytes(name string) []byte { return a.tensors[name].data }

// Number returns the value of a tensor of one element, which may be an integer.
func (a *Archive) Number(name string) (float64, error) {
	s, ok := a.tensors[name]
	switch {
	case !ok:
		return 0, ErrMissing
	case s.shape.Len() != 1:
		return 0, usage.Errorf("%s holds %s with shape %v, where one number belongs", a.Path, name, s.shape)
	case s.element == "F64":
		return math.Float64frombits(binary.LittleEndian.Uint64(s.data)), nil
	case s.element == "I64":
		return float64(int64(binary.LittleEndian.Uint64(s.data))), nil
	case s.element == "I32":
		return float64(int32(binary.LittleEndian.Uint32(s.data))), nil
	}
	t, err := a.Tensor(name)
	if err != nil {
		return 0, err
	}
	return float64(t.Floats()[0]), nil
}

// Size returns the bytes that the open files take on disk.
func (a *Archive) Size() int64 {
	var size int64
	for _, f := range a.files {
		size += int64(len(f.Data))
	}
	return size
}

// Files returns the open files, shards in the order of their names. They are valid until Close.
func (a *Archive) Files() []*os.File {
	files := make([]*os.File, len(a.files))
	for i, f := range a.files {
		files[i] = f.Opened()
	}
	return files
}

// Check implements [Source].
func (a *Archive) Check() error {
	for _, f := range a.files {
		if err := f.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Close implements [Source]. Closing twice does no harm.
func (a *Archive) Close() error {
	var errs []error
	for _, f := range a.files {
		errs = append(errs, f.Close())
	}
	a.tensors, a.files = nil, nil
	return errors.Join(errs...)
}
