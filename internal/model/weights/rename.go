package weights

import (
	"maps"
	"slices"

	"cosmos/internal/ml/tensor"
)

// Rename returns a Source of those tensors of src that old has as values, each
// under its key. Closing it closes src.
func Rename(src Source, old map[string]string) Source { return renamed{src, old} }

type renamed struct {
	Source
	old map[string]string
}

func (r renamed) Names() []string { return slices.Sorted(maps.Keys(r.old)) }

func (r renamed) Info(name string) (Info, error) {
	old, ok := r.old[name]
	if !ok {
		return Info{}, ErrMissing
	}
	return r.Source.Info(old)
}

func (r renamed) Tensor(name string) (tensor.Tensor, error) {
	old, ok := r.old[name]
	if !ok {
		return tensor.Tensor{}, ErrMissing
	}
	return r.Source.Tensor(old)
}
