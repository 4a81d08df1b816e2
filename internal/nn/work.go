package nn

import "cosmos/internal/graph"

// Work is what it takes to run some graphs.
type Work struct {
	FLOPs graph.FLOPs
	Bytes int64 // of weights, counted at each run
	Nodes int   // operators that are run
}

// Add returns w with so many runs of each graph.
func (w Work) Add(runs int, graphs ...*graph.Graph) Work {
	for _, g := range graphs {
		w = w.Plus(Work{g.FLOPs(), Bytes(g.Params), len(g.Nodes)}.Times(runs))
	}
	return w
}

// Plus returns the work of both.
func (w Work) Plus(other Work) Work {
	return Work{w.FLOPs.Plus(other.FLOPs), w.Bytes + other.Bytes, w.Nodes + other.Nodes}
}

// Times returns so many repeats of w.
func (w Work) Times(n int) Work {
	return Work{w.FLOPs.Times(float64(n)), w.Bytes * int64(n), w.Nodes * n}
}
