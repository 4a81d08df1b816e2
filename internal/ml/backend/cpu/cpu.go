// Package cpu runs graphs on the processor, on all its cores.
//
// The operators here only block and share out the work. The arithmetic is in a few
// microkernels (see [kernels]), written in C for AVX-512, AVX2 and NEON, and in Go for the rest.
// Linear layers, convolution and attention all rest on the same matrix product. Large ones
// in float32 save multiplications, by the methods of Strassen and Winograd.
//
// The order of every sum is fixed by the shapes alone, so a result does not
// depend on the number of threads.
package cpu

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/host"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/usage"
)

// Options configure a Device. The zero value picks the best for this machine.
type Options struct {
	Threads int    // by default, what the affinity mask and the cgroup's quota allow
	Kernels string // one of [Available]
}

// A Device implements [backend.Device].
type Device struct {
	host.Memory
	set  kernelSet
	team *team
}

// A kernelSet has the kernels for graphs of each precision. They are the same where the
// processor has no bf16 arithmetic: bf16 values are then widened on their way in.
type kernelSet struct {
	name      string
	f32, bf16 kernels
	int8      int8Kernels
}

func kernelSets() []kernelSet {
	return append(nativeKernelSets(), kernelSet{"go", portable{}, portable{}, portableInt8{}})
}

type namedInt8 struct {
	name string
	int8Kernels
}

// allInt8Kernels lists those that this machine can run, fastest first. They all find the same sums.
func allInt8Kernels() []namedInt8 {
	return append(nativeInt8Kernels(), namedInt8{"go", portableInt8{}})
}

// Available names the kernel sets that this machine can run, fastest first.
func Available() []string {
	var names []string
	for _, set := range kernelSets() {
		names = append(names, set.name)
	}
	return names
}

// New returns a device.
func New(opt Options) (*Device, error) {
	choice := 0
	if opt.Kernels != "" {
		if choice = slices.Index(Available(), opt.Kernels); choice < 0 {
			return nil, usage.Errorf("no CPU kernels named %q here; choose from %s", opt.Kernels, strings.Join(Available(), ", "))
		}
	}
	if allowed := allowedThreads(); opt.Threads <= 0 {
		opt.Threads = allowed
	}
	return &Device{set: kernelSets()[choice], team: newTeam(opt.Threads)}, nil
}

// Name implements [backend.Device].
func (d *Device) Name() string {
	return fmt.Sprintf("cpu (%s, threads: %d)", d.set.name, len(d.team.workers))
}

// Precision implements [backend.Device].
func (d *Device) Precision() tensor.DType { return d.set.bf16.tile().operand }

// Compile implements [backend.Device].
func (d *Device) Compile(_ context.Context, g *graph.Graph) (backend.Program, error) {
	e := engine{kernels: d.set.f32, team: d.team, int8: d.set.int8, mixesRows: !g.Batched, decoding: g.Decoding && !g.Batched}
	if g.Precision == tensor.BF16 {
		e.kernels = d.set.bf16
	}
	return host.Compile(g, backend.FusedSteps, e.step)
}

// An engine runs operators with one set of kernels.
type engine struct {
	kernels
	*team
	int8      int8Kernels
	mixesRows bool              // lets the rounding of a row depend on other rows
	decoding  bool              // takes the kernels of thin.go where they fit
	epilogue  *graph.Activation // of the product at hand, if it has one
}

// step does one of [backend.FusedSteps].
func (e engine) step(ctx context.Context, s backend.Step, out tensor.Tensor, in []tensor.Tensor) error {
	if s.Out != s.Node {
		switch op := s.Out.Op.(type) {
		case graph.Activation:
			e.epilogue = &op
		case graph.LayerNormModulate:
			return e.addAndNormalize(ctx, op.Eps, out, in)
		}
	}
	return e.compute(ctx, s.Node, out, in)
}

func (e engine) compute(ctx context.Context, node *graph.Value, out tensor.Tensor, in []tensor.Tensor) error {
	x := in[0]
	switch op := node.Op.(type) {
	case graph.Linear:
		w := in[1]
		if e.decoding && rowsOf(x).rows <= thinRows {
			return e.thinLinear(ctx, rowsOf(out), rowsOf(x), w, optional(in, 2))
		}
		if w.DType.Quantized() {
			w = e.widen(ctx, w, node.Args[1].DType)
		}
		return e.linear(ctx, rowsOf(out), rowsOf(x), rowsOf(w), optional(in, 2))
	case graph.LinearInt8:
		return e.linearInt8(ctx, op.Group, rowsOf(out), rowsOf(x), rowsOf(in[1]), rowsOf(in[2]), optional(in, 3))
	case graph.Conv3D:
		if readsDoubledPixels(node) {
			return e.upconv(ctx, out, x, in[1], optional(in, 2))
		}
		return e.convolve(ctx, &convolution{Conv3D: op, out: out, x: x, w: in[1], every: 1}, optional(in, 2))
	case graph.Attention:
		if op.Mask == graph.Padded {
			count := min(max(int(in[3].Floats()[0]), 1), in[1].Shape[0])
			return e.attention(ctx, op, out, x, in[1].Slice(0, count), in[2].Slice(0, count), tensor.Tensor{})
		}
		return e.attention(ctx, op, out, x, in[1], in[2], optional(in, 3))
	case graph.NeighborhoodAttention:
		return e.neighborhoodAttention(ctx, op, out, x, in[1], in[2])
	case graph.LayerNormModulate:
		return e.layerNormModulate(ctx, op.Eps, out, x, in[1], in[2])
	case graph.RMSNorm:
		return e.rmsNorm(ctx, op.Eps, rowsOf(out), rowsOf(x), rowsOf(in[1]))
	case graph.RoPE:
		return e.rope(ctx, out, x, rowsOf(in[1]), rowsOf(in[2]))
	case graph.AddGated:
		return e.addGated(ctx, out, x, in[1], in[2])
	case graph.Activation:
		return e.elements(ctx, out, func(at span) { e.activate(at.of(out), at.of(x), op) })
	case graph.Add:
		return e.addRepeated(ctx, out, x, in[1])
	case graph.Mul:
		return e.elements(ctx, out, func(at span) { e.mul(at.of(out), at.of(x), at.of(in[1])) })
	case graph.Cast:
		return e.elements(ctx, out, func(at span) { e.convert(at.of(out), at.of(x)) })
	case graph.Slice:
		return e.slice(ctx, op, out, x)
	case graph.Concat:
		return e.concat(ctx, out, in)
	case graph.Transpose:
		return e.transpose(ctx, op, out, x)
	case graph.Upsample2x:
		return e.upsample2x(ctx, out, x)
	}
	return fmt.Errorf("no kernel for %T", node.Op)
}

// optional returns operand i, or a tensor with no data.
func optional(in []tensor.Tensor, i int) tensor.Tensor {
	if i < len(in) {
		return in[i]
	}
	return tensor.Tensor{}
}
