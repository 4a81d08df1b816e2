package nn

import (
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// A Layout is the tensors that a network expects of its checkpoint.
type Layout map[string]tensor.Shape

// Add records the parameters of g, which the checkpoint holds under a prefix.
func (l Layout) Add(prefix string, g *graph.Graph) {
	for _, param := range g.Params {
		names, shape := param.Tensors()
		for _, name := range names {
			l[prefix+name] = shape
		}
	}
}

// Bytes returns the size of the tensors in 16 bits, which the released ones have.
func (l Layout) Bytes() (total int64) {
	for _, shape := range l {
		total += 2 * int64(shape.Len())
	}
	return total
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
