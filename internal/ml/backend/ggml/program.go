//go:build cgo

package ggml

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
)

// A program has a plan for each way in which its buffers have been laid out. Layers may differ in how they are quantized.
type program struct {
	device  *Device
	graph   *graph.Graph
	methods map[*graph.Value]int
	plans   map[string]*plan
	scratch int64
	spare   backend.Buffer // for a plan that needs more than the scratch memory
}

// A plan is a lowered graph, with an address for every intermediate result.
type plan struct {
	ops       []*op
	constants []*block
	scratch   int64
}

// Compile implements [backend.Device]. It takes each operator's first method.
func (d *Device) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	return d.CompileWith(ctx, g, nil)
}

// CompileWith implements [safety.Device]. It fails unless the driver accepts every operator.
func (d *Device) CompileWith(_ context.Context, g *graph.Graph, methods map[*graph.Value]int) (backend.Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	p := &program{device: d, graph: g, methods: methods, plans: map[string]*plan{}}
	var layouts [][]layout
	for _, v := range p.values() {
		layouts = append(layouts, d.layoutsOf(v.Bytes(), format{}))
	}
	usual, err := p.planFor(layouts)
	if err != nil {
		return nil, err
	}
	p.scratch = usual.scratch
	for _, param := range g.Params {
		if param.Matrix { // which may come quantized, and is then expanded to float32 and to bf16, a tile at a time
			p.scratch = max(p.scratch, usual.scratch+aligned(8*int64(min(param.Shape.Len(), d.tile))))
		}
	}
	return p, nil
}

// values returns those that the caller gives buffers for.
func (p *program) values() []*graph.Value {
	return slices.Concat(p.graph.Inputs, p.graph.Params, p.graph.Outputs)
}

func (p *program) planFor(layouts [][]layout) (*plan, error) {
	key := fmt.Sprint(layouts)
	if known := p.plans[key]; known != nil {
		return known, nil
	}
	given, index := make([]array, len(layouts)), 0
	for i, v := range p.values() {
		for _, l := range layouts[i] {
			f := cmp.Or(l.quantized, formatOf(v.DType))
			given[i].add(view{block: &block{given: true, index: index}, offset: l.offset, format: f}.as(f.elements(l.bytes)))
			index++
		}
		if given[i].len() < v.Shape.Len() {
			return nil, fmt.Errorf("graph %s: a buffer of %d elements is given for %v", p.graph.Name, given[i].len(), v)
		}
		given[i] = given[i].rows(span{0, 1}, v.Shape.Len())
	}
	d := p.device
	ops, err := lower(p.graph, func(node *graph.Value) safety.Method { return d.Methods(node)[p.methods[node]] }, given, d.limits)
	if err != nil {
		return nil, fmt.Errorf("graph %s: %w", p.graph.Name, err)
	}
	for _, o := range ops {
		if !d.admit(o) {
			return nil, fmt.Errorf("graph %s: %s refuses ggml's %s, for %v", p.graph.Name, d.Name(), o.name, o.node)
		}
	}
	constants, scratch := place(ops, d.largest)
	p.plans[key] = &plan{ops, constants, scratch}
	return p.plans[key], nil
}

func (p *program) Scratch() int64 { return p.scratch }

func (p *program) Close() error {
	if p.spare == nil {
		return nil
	}
	return p.spare.Close()
}

func (p *program) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	g := p.graph
	if want := len(g.Inputs) + len(g.Params); len(in) != want || len(out) != len(g.Outputs) {
		return fmt.Errorf("graph %s takes %d buffers and fills %d, got %d and %d", g.Name, want, len(g.Outputs), len(in), len(out))
	}
	var given []extent
	layouts := make([][]layout, len(in)+len(out))
	for i, b := range slices.Concat(in, out) {
		for _, e := range b.(*buffer).extents {
			// Slices that are aligned alike share a plan.
			layouts[i], given = append(layouts[i], layout{e.offset % alignment, e.bytes, e.quantized}), append(given, e)
		}
	}
	plan, err := p.planFor(layouts)
	if err != nil {
		return err
	}
	room, err := p.roomFor(plan, scratch.(*buffer))
	if err != nil {
		return err
	}
	for _, c := range plan.constants {
		if err := room.Slice(int64(c.index)*p.device.largest+c.offset, c.bytes).Write(c.data); err != nil {
			return err
		}
	}
	err = p.device.run(ctx, plan.ops, func(b *block) (lib.Buffer, int64) {
		if b.given {
			return given[b.index].memory, given[b.index].offset &^ (alignment - 1)
		}
		return room.extents[b.index].memory, b.offset
	})
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("graph %s: %w", g.Name, err)
	}
	return err
}

// roomFor returns the caller's scratch memory, unless an unusual layout needs more than Scratch has said.
func (p *program) roomFor(plan *plan, scratch *buffer) (_ *buffer, err error) {
	if plan.scratch <= p.scratch {
		return scratch, nil
	}
	if p.spare == nil || p.spare.(*buffer).bytes() < plan.scratch {
		if err := p.Close(); err != nil {
			return nil, err
		}
		if p.spare, err = p.device.Alloc(plan.scratch); err != nil {
			return nil, err
		}
	}
	return p.spare.(*buffer), nil
}

// run gives ggml the ops in batches, and looks at the context between them.
func (d *Device) run(ctx context.Context, ops []*op, locate locator) error {
	const mostOps = 512
	for len(ops) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, flops := 1, ops[0].flops
		for ; n < min(len(ops), mostOps) && flops+ops[n].flops <= d.flops; n++ {
			flops += ops[n].flops
		}
		err := d.do(func() error {
			c := d.library.NewContext(n * tensorsInAnOp)
			defer c.Close()
			for _, o := range ops[:n] {
				c.Add(o.describe(c, locate))
			}
			return d.queue.Compute(c)
		})
		if err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}
