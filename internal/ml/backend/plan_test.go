package backend_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

func randomGraph(rng *rand.Rand) *graph.Graph {
	g := graph.New("random", tensor.F32)
	values := []*graph.Value{g.Input("x", tensor.F32, 100)}
	for range 40 {
		a, b := values[rng.IntN(len(values))], values[rng.IntN(len(values))]
		switch rng.IntN(3) {
		case 0:
			values = append(values, a.Concat(b))
		case 1:
			values = append(values, a.Slice(0, 0, 1+rng.IntN(a.Shape[0])))
		default:
			values = append(values, a.Reshape(-1))
		}
	}
	g.Output(values[len(values)-1].Activate(graph.ReLU))
	return g
}

// Marks each word of scratch with the value last written there, and checks the marks at every read.
func TestNoValueIsOverwrittenWhileNeeded(t *testing.T) {
	for seed := range uint64(200) {
		g := randomGraph(rand.New(rand.NewPCG(seed, 0)))
		plan := backend.NewPlan(g)
		owners := make([]*graph.Value, plan.Bytes/4)
		words := func(v *graph.Value) []*graph.Value {
			if offset, ok := plan.Offsets[v]; ok {
				return owners[offset/4:][:v.Bytes()/4]
			}
			return nil
		}
		for _, node := range g.Nodes {
			if node.Storage() != node {
				continue // a view reads nothing; its readers do
			}
			copy(words(node), slices.Repeat([]*graph.Value{node}, node.Shape.Len()))
			for _, arg := range node.Args {
				if slices.ContainsFunc(words(arg.Storage()), func(owner *graph.Value) bool { return owner != arg.Storage() }) {
					t.Fatalf("seed %d: %v reads %v after it was overwritten", seed, node, arg)
				}
			}
		}
	}
}

func TestAChainNeedsTwoBuffers(t *testing.T) {
	g := graph.New("chain", tensor.F32)
	x := g.Input("x", tensor.F32, 1024)
	for range 20 {
		x = x.Activate(graph.SiLU)
	}
	g.Output(x)
	if got := backend.NewPlan(g).Bytes; got != 2*x.Bytes() {
		t.Errorf("scratch is %d bytes, want %d", got, 2*x.Bytes())
	}
}
