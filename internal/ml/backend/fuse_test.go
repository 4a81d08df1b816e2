package backend_test

import (
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func TestWhatIsFused(t *testing.T) {
	for name, c := range map[string]struct {
		steps int
		build func(g *graph.Graph, x, perFrame, w *graph.Value)
	}{
		"an activation": {1, func(g *graph.Graph, x, _, w *graph.Value) { g.Output(x.Linear(w, nil).Activate(graph.GELU)) }},
		"a norm":        {1, func(g *graph.Graph, x, m, _ *graph.Value) { g.Output(x.AddGated(m, x).LayerNormModulate(m, m, 1)) }},
		"not a product that is an output too": {2, func(g *graph.Graph, x, _, w *graph.Value) {
			y := x.Linear(w, nil)
			g.Output(y, y.Activate(graph.GELU))
		}},
		"not an update of the product's operand": {2, func(g *graph.Graph, x, _, w *graph.Value) { g.Update(x, x.Linear(w, nil).Activate(graph.GELU)) }},
		"not the norm of another value":          {2, func(g *graph.Graph, x, m, _ *graph.Value) { g.Output(x.AddGated(m, x), x.LayerNormModulate(m, m, 1)) }},
	} {
		g := graph.New(name, tensor.F32)
		c.build(g, g.Input("x", tensor.F32, 2, 3, 4), g.Input("per_frame", tensor.F32, 2, 4), g.Scope().Weight("w", 4, 4))
		if steps := backend.FusedSteps(g); len(steps) != c.steps || g.Err() != nil {
			t.Errorf("%s: %d steps, want %d (%v)", name, len(steps), c.steps, g.Err())
		}
	}
}
