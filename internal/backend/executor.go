package backend

import (
	"context"
	"fmt"
	"slices"

	"cosmos/internal/graph"
)

// A Kernel computes one node from its operands. out overlaps none of them.
type Kernel func(ctx context.Context, out Buffer, in []Buffer) error

// Compile returns a program that runs g one node at a time, with the kernels that kernelFor gives.
func Compile(g *graph.Graph, kernelFor func(node *graph.Value) (Kernel, error)) (Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	e := &executor{graph: g, plan: NewPlan(g), bindings: bindings(g)}
	for _, node := range g.Nodes {
		if node.Storage() != node {
			continue
		}
		kernel, err := kernelFor(node)
		if err != nil {
			return nil, fmt.Errorf("graph %s: %v: %w", g.Name, node, err)
		}
		e.steps = append(e.steps, step{node, kernel})
	}
	return e, nil
}

type executor struct {
	graph    *graph.Graph
	plan     Plan
	bindings map[*graph.Value]int
	steps    []step
}

type step struct {
	node   *graph.Value
	kernel Kernel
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
		if i, ok := e.bindings[v.Storage()]; ok {
			return given[i]
		}
		return scratch.Slice(e.plan.Offsets[v.Storage()], v.Bytes())
	}

	var args []Buffer
	for _, s := range e.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		args = args[:0]
		for _, arg := range s.node.Args {
			args = append(args, buffer(arg))
		}
		if err := s.kernel(ctx, buffer(s.node), args); err != nil {
			return fmt.Errorf("graph %s: %v: %w", g.Name, s.node, err)
		}
	}
	return nil
}
