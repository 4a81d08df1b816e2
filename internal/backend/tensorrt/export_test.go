package tensorrt

import (
	"context"

	"cosmos/internal/backend"
	"cosmos/internal/graph"
)

// Unchecked is a device for engines that can be built but not run.
type Unchecked struct{ *Device }

func (d Unchecked) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	e, err := d.newEntry(g)
	if err != nil {
		return nil, err
	}
	plans := make([][]byte, len(e.models))
	for i, model := range e.models {
		if plans[i], _, err = d.library.Build(ctx, model.Proto, e.tf32, nil); err != nil {
			return nil, err
		}
	}
	engines, err := d.load(e, plans)
	return d.program(e, engines), err
}
