package nn

import (
	"context"
	"slices"

	"cosmos/internal/ml/graph"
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
		bytes := v.Bytes()
		if bytes > page/2 {
			bytes = (bytes + page - 1) / page * page
		}
		total += bytes
	}
	return total
}

// Scratch returns the scratch memory of a session that runs the graphs.
func (w *Weights) Scratch(ctx context.Context, graphs ...*graph.Graph) (bytes int64, err error) {
	for _, g := range graphs {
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
