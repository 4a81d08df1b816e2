package weights

import (
	"errors"
	"maps"
	"slices"

	"cosmos/internal/ml/tensor"
)

// ErrMissing is a Source's error for a name that it does not have.
var ErrMissing = errors.New("missing")

// Memory is a Source of tensors that are already at hand.
type Memory map[string]tensor.Tensor

// Names implements [Source].
func (m Memory) Names() []string { return slices.Sorted(maps.Keys(m)) }

// Info implements [Source].
func (m Memory) Info(name string) (Info, error) {
	t, err := m.Tensor(name)
	return Info{DType: t.DType, Shape: t.Shape}, err
}

// Tensor implements [Source].
func (m Memory) Tensor(name string) (tensor.Tensor, error) {
	t, ok := m[name]
	if !ok {
		return t, ErrMissing
	}
	return t, nil
}

// Check implements [Source].
func (Memory) Check() error { return nil }

// Close implements [Source].
func (Memory) Close() error { return nil }
