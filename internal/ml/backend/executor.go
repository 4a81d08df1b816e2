package backend

import (
	"context"
	"fmt"
	"slices"

	"cosmos/internal/ml/graph"
)

// A Kernel computes one value from others. out overlaps none of them.
type Kernel func(ctx context.Context, out Buffer, in []Buffer) error

// A Step is one call of a kernel. Its values may be the graph's, or temporaries that only
// steps know of. Either kind has its memory from the first step that names it to the last.
type Step struct {
	Node   *graph.Value // the operator that it does, or does a part of
	Out    *graph.Value
	In     []*graph.Value
	Kernel Kernel
}

// Steps returns a step, with no kernel yet, for each node that is not a mere view.
func Steps(g *graph.Graph) []Step {
	var steps []Step
	for _, node := range g.Nodes {
		if node.Storage() == node {
			steps = append(steps, Step{Node: node, Out: node, In: node.Args})
		}
	}
	return steps
}

// Sequence returns a program that computes g by running steps in order.
func Sequence(g *graph.Graph, steps []Step) Program {
	return &executor{graph: g, plan: planSteps(g, steps), bindings: bindings(g), steps: steps}
}

type executor struct {
	graph    *graph.Graph
	plan     Plan
	bindings map[*graph.Value]int
	steps    []Step
}

func (e *executor) Scratch() int64 { return e.plan.Bytes }

func (e *executor) Close() error { return nil }

func (e *executor) Run(ctx context.Context, in, out []Buffer, scratch Buffer) error {
	g := e.graph
	if want := len(g.Inputs) + len(g.Params); len(in) != want || len(out) != len(g.Outputs) {
		return fmt.Errorf("graph %s takes %d buffers and fills %d, got %d and %d", g.Name, want, len(g.Outputs), len(in), len(out))
	}
	given := slices.Concat(in, out)
	buffer := func(v *graph.Value) Buffer {
		switch i, bound := e.bindings[v.Storage()]; {
		case !bound:
			return scratch.Slice(e.plan.Offsets[v.Storage()]+v.Offset(), v.Bytes())
		case v.Bytes() < v.Storage().Bytes():
			return given[i].Slice(v.Offset(), v.Bytes())
		default:
			return given[i]
		}
	}

	var args []Buffer
	for _, s := range e.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		args = args[:0]
		for _, arg := range s.In {
			args = append(args, buffer(arg))
		}
		if err := s.Kernel(ctx, buffer(s.Out), args); err != nil {
			return fmt.Errorf("graph %s: %v: %w", g.Name, s.Node, err)
		}
	}
	return nil
}
