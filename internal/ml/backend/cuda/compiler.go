//go:build cuda

package cuda

import (
	"context"
	"fmt"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A compiler turns a graph's nodes into steps, each one call of a kernel or a library.
type compiler struct {
	*Device
	graph   *graph.Graph
	methods map[*graph.Value]int
	fused   map[*graph.Value]bool // norms that the kernel of their one reader does

	node      *graph.Value // the one being compiled
	method    method       // its method
	steps     []backend.Step
	constants []nvidia.Address // which the program must free
	err       error
}

func (c *compiler) compile() error {
	for _, s := range backend.FusedSteps(c.graph) {
		c.node, c.method = s.Node, methodsOf(s.Node)[c.methods[s.Node]]
		if s.Out != s.Node {
			c.lowerPair(s.Out, s.In)
		} else if !c.fused[s.Node] {
			c.lower(s.Node.Op, s.Out, s.In)
		}
		if c.err != nil {
			return fmt.Errorf("graph %s: %v: %w", c.graph.Name, c.node, c.err)
		}
	}
	return nil
}

// lowerPair does one of the pairs of [backend.FusedSteps].
func (c *compiler) lowerPair(out *graph.Value, in []*graph.Value) {
	switch op := out.Op.(type) {
	case graph.Activation:
		if product, ok := c.node.Op.(graph.LinearInt8); ok {
			c.linearInt8(product, out, op)
			return
		}
		// In place, and not in cuBLASLt's epilogue, whose GELU is the tanh approximation.
		c.lower(c.node.Op, out, in)
		c.activate(out, out, op)
	case graph.LayerNormModulate:
		c.layerNormModulate(out, in[0], in[1], in[2], in[5])
	}
}

func (c *compiler) lower(op graph.Op, out *graph.Value, in []*graph.Value) {
	x, dim := in[0], out.Shape.Last()
	switch op := op.(type) {
	case graph.Linear:
		c.linear(out, x, in[1])
		c.addBias(out, optional(in, 2))
	case graph.LinearInt8:
		c.linearInt8(op, out, identity)
	case graph.Conv3D:
		c.conv3D(op, out, x, in[1])
		c.addBias(out, optional(in, 2))
	case graph.Attention:
		c.attend(newAttention(op, out))
	case graph.NeighborhoodAttention:
		c.neighborhoodAttention(newNeighborhood(op, out))
	case graph.LayerNormModulate:
		c.layerNormModulate(out, x, nil, nil, nil)
	case graph.RMSNorm:
		c.rmsNorm(out, out, identity)
	case graph.RoPE:
		c.rope(out, x, in[1], in[2])
	case graph.Activation:
		c.activate(out, x, op)
	case graph.Cast:
		c.activate(out, x, identity)
	case graph.Add:
		c.overElements("add", out.Shape.Len(), in[1].Shape.Len(), out, x, in[1], in[1].Shape.Len())
	case graph.Mul:
		c.overElements("mul", out.Shape.Len(), out.Shape.Len(), out, x, in[1])
	case graph.AddGated:
		c.overElements("add_gated", out.Shape.Len(), dim, out, x, in[1], in[2], out.Shape[1:].Len(), dim)
	case graph.Slice:
		c.slice(op, out, x)
	case graph.Concat:
		c.concat(out, in)
	case graph.Transpose:
		c.transpose(op, out, x)
	case graph.Upsample2x:
		c.overElements("upsample", x.Shape.Len(), dim, out, x, x.Shape[2], dim)
	default:
		c.fail(fmt.Errorf("no kernel for %T", op))
	}
}

// fail keeps the first error, and reports whether there is one.
func (c *compiler) fail(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err != nil
}

// A view is a value from one of its elements on.
type view struct {
	*graph.Value
	from int
}

func whole(v *graph.Value) view { return view{v, 0} }

func (v view) after(elements int) view { return view{v.Value, v.from + elements} }

// temporary returns a value that the graph does not have. The memory plan gives it room.
func temporary(dtype tensor.DType, shape ...int) *graph.Value {
	return &graph.Value{DType: dtype, Shape: shape}
}

// step appends a call, which is given the views' addresses. The first view is its result.
func (c *compiler) step(name string, call func(at []nvidia.Address) error, views ...view) {
	if c.options.Trace != nil {
		call = c.traced(fmt.Sprintf("%s\t%v\t%s", c.graph.Name, c.node, name), call)
	}
	s, at := backend.Step{Node: c.node, Out: views[0].Value}, make([]nvidia.Address, len(views))
	for _, v := range views[1:] {
		s.In = append(s.In, v.Value)
	}
	s.Kernel = func(_ context.Context, out backend.Buffer, in []backend.Buffer) error {
		for i, v := range views {
			if i > 0 {
				out = in[i-1]
			}
			b := out.(*buffer)
			b.check(v.Bytes())
			at[i] = b.address + nvidia.Address(v.from*v.DType.Size())
		}
		return call(at)
	}
	c.steps = append(c.steps, s)
}

func (d *Device) traced(label string, call func([]nvidia.Address) error) func([]nvidia.Address) error {
	return func(at []nvidia.Address) error {
		took, err := d.gpu.Time(func() error { return call(at) })
		if err == nil {
			_, err = fmt.Fprintf(d.options.Trace, "trace\t%.3f ms\t%s\n", float64(took)/float64(time.Millisecond), label)
		}
		return err
	}
}

// optional returns operand i, or nil.
func optional(in []*graph.Value, i int) *graph.Value {
	if i < len(in) {
		return in[i]
	}
	return nil
}

// rowsOf counts the rows along v's last axis.
func rowsOf(v *graph.Value) int { return v.Shape.Len() / v.Shape.Last() }
