package tensorrt

import (
	"context"
	"math"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
)

// Unchecked is a device for engines that can be built but not run.
type Unchecked struct{ *Device }

func (d Unchecked) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	e, err := newEntry(g, d.library, d.options)
	if err != nil {
		return nil, err
	}
	plans, err := e.build(ctx, d.library, d.options, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	engines, err := d.load(e, plans, make([][]byte, len(plans)))
	return d.program(e, engines), err
}
