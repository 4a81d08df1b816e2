package nn

import "cosmos/internal/ml/graph"

// Work is what it takes to run some graphs.
type Work struct {
	FLOPs   graph.FLOPs
	Weights int64 // elements that are read, counted at each run
	Values  int64 // elements that operators write
	Nodes   int   // operators that are run
}

// Add returns w with so many runs of each graph.
func (w Work) Add(runs int, graphs ...*graph.Graph) Work {
	for _, g := range graphs {
		one := Work{FLOPs: g.FLOPs(), Nodes: len(g.Nodes)}
		for _, param := range g.Params {
			one.Weights += int64(param.Shape.Len())
		}
		for _, node := range g.Nodes {
			if node.Storage() == node {
				one.Values += int64(node.Shape.Len())
			}
		}
		w = w.Plus(one.Times(runs))
	}
	return w
}

// Plus returns the work of both.
func (w Work) Plus(other Work) Work {
	return Work{w.FLOPs.Plus(other.FLOPs), w.Weights + other.Weights, w.Values + other.Values, w.Nodes + other.Nodes}
}

// Times returns so many repeats of w.
func (w Work) Times(n int) Work {
	return Work{w.FLOPs.Times(float64(n)), w.Weights * int64(n), w.Values * int64(n), w.Nodes * n}
}
