package nn

import (
	"fmt"
	"slices"

	"cosmos/internal/graph"
	"cosmos/internal/tensor"
	"cosmos/internal/weights"
)

// A Layout is the tensors that a network expects of its checkpoint.
type Layout map[string]tensor.Shape

// Add records the parameters of g, which the checkpoint holds under a prefix.
func (l Layout) Add(prefix string, g *graph.Graph) {
	for _, param := range g.Params {
		l[prefix+param.Name] = param.Shape
	}
}

// Faults describes every tensor that src lacks or holds in another shape. It reads no tensor's data.
func (l Layout) Faults(src weights.Source) []string {
	var faults []string
	for name, shape := range l {
		switch info, err := src.Info(name); {
		case err != nil:
			faults = append(faults, fmt.Sprintf("%s: %v", name, err))
		case !slices.Equal(info.Shape, shape):
			faults = append(faults, fmt.Sprintf("%s: has shape %v, want %v", name, info.Shape, shape))
		}
	}
	slices.Sort(faults)
	return faults
}

// Unused names the tensors of src that the network would not read.
func (l Layout) Unused(src weights.Source) []string {
	return slices.DeleteFunc(slices.Clone(src.Names()), func(name string) bool { return l[name] != nil })
}

// A Bound is a config's value and the largest that is accepted for it.
type Bound struct {
	Key        string
	Value, Max int
}

// The bounds lie far above any released model, and keep sizes from overflowing.
const (
	MaxLayers = 1 << 10
	MaxHeads  = 1 << 10
	MaxWidth  = 1 << 20
)

// CheckBounds reports the first value that is not between 1 and its Max.
func CheckBounds(bounds ...Bound) error {
	for _, b := range bounds {
		if b.Value < 1 || b.Value > b.Max {
			return fmt.Errorf("%s is %d, but must be from 1 to %d", b.Key, b.Value, b.Max)
		}
	}
	return nil
}
