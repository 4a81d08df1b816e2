package backend

import (
	"cmp"
	"slices"

	"cosmos/internal/ml/graph"
)

// alignment suits a cache line, a vector register and a GPU's tensor addresses.
const alignment = 256

// A Plan places a graph's intermediate values in one block of scratch memory.
type Plan struct {
	Offsets map[*graph.Value]int64
	Bytes   int64
}

// A lease is a stretch of scratch memory, held from step first to step last.
type lease struct {
	value        *graph.Value
	first, last  int
	offset, size int64
}

// NewPlan plans for running g one node at a time.
func NewPlan(g *graph.Graph) Plan { return planSteps(g, Steps(g)) }

// planSteps lets values share memory when their lifetimes do not overlap. It places the
// largest first, each in the lowest gap that fits (Pisarchyk and Lee 2020, "greedy by size").
func planSteps(g *graph.Graph, steps []Step) Plan {
	leases := lifetimes(g, steps)
	slices.SortStableFunc(leases, func(a, b *lease) int { return cmp.Compare(b.size, a.size) })

	plan := Plan{Offsets: map[*graph.Value]int64{}}
	var placed []*lease // by offset
	for _, l := range leases {
		for _, other := range placed {
			concurrent := other.first <= l.last && l.first <= other.last
			if concurrent && other.offset < l.offset+l.size {
				l.offset = max(l.offset, other.offset+other.size)
			}
		}
		at, _ := slices.BinarySearchFunc(placed, l, func(a, b *lease) int { return cmp.Compare(a.offset, b.offset) })
		placed = slices.Insert(placed, at, l)
		plan.Offsets[l.value] = l.offset
		plan.Bytes = max(plan.Bytes, l.offset+l.size)
	}
	return plan
}

// lifetimes returns a lease for each value that the caller gives no buffer for.
func lifetimes(g *graph.Graph, steps []Step) []*lease {
	external := bindings(g)
	var leases []*lease
	of := map[*graph.Value]*lease{}
	for i, step := range steps {
		for _, v := range append([]*graph.Value{step.Out}, step.In...) {
			v = v.Storage()
			if _, bound := external[v]; bound {
				continue
			}
			if of[v] == nil {
				of[v] = &lease{value: v, first: i, size: (v.Bytes() + alignment - 1) &^ (alignment - 1)}
				leases = append(leases, of[v])
			}
			of[v].last = i
		}
	}
	return leases
}

// bindings numbers the caller's buffers, inputs then parameters then outputs,
// and maps each value that is stored in one to its number.
func bindings(g *graph.Graph) map[*graph.Value]int {
	numbers := map[*graph.Value]int{}
	for i, v := range slices.Concat(g.Inputs, g.Params, g.Outputs) {
		numbers[v.Storage()] = i
	}
	for _, u := range g.Updates {
		numbers[u.Value.Storage()] = numbers[u.Input]
	}
	return numbers
}
