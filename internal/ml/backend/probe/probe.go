// Package probe compares a device with a trusted one on every kind of operator, for `cosmos doctor`.
//
// The probes have the widths of the released models, and few rows. A library may choose
// other kernels for a job's shapes, so a job's operators are checked by package safety.
package probe

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Two sound devices differ by their roundings: some 1e-6 in float32, and 4e-3 in bf16.
// TF32 in place of float32 gives 3e-4, and a misplaced element far more.
var tolerances = map[tensor.DType]float64{tensor.F32: 2e-5, tensor.BF16: 1e-2}

// Compare runs every probe on both devices, and reports the first on which they differ.
func Compare(ctx context.Context, device, trusted backend.Device, precision tensor.DType) error {
	for _, p := range All {
		if err := p.Compare(ctx, device, trusted, precision); err != nil {
			return err
		}
	}
	return nil
}

// Compare runs the probe on both devices, and returns an error if they differ.
func (p Probe) Compare(ctx context.Context, device, trusted backend.Device, precision tensor.DType) error {
	g := graph.New(p.Name, precision)
	g.Output(p.Build(Operands{g}))
	operands := random(slices.Concat(g.Inputs, g.Params))
	got, err := run(ctx, device, g, operands)
	if err != nil {
		return err
	}
	want, err := run(ctx, trusted, g, operands)
	if err != nil {
		return err
	}
	if off := Distance(got, want); !(off <= tolerances[precision]) {
		return fmt.Errorf("%s in %v is off by %.2g from %s, limit %.2g", p.Name, precision, off, trusted.Name(), tolerances[precision])
	}
	return nil
}

// Distance returns ‖got − want‖ / ‖want‖.
func Distance(got, want []float32) float64 {
	var off, size float64
	for i, w := range want {
		d := float64(got[i]) - float64(w)
		off, size = off+d*d, size+float64(w)*float64(w)
	}
	return math.Sqrt(off / size)
}

func random(like []*graph.Value) (tensors []tensor.Tensor) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, v := range like {
		values := make([]float32, v.Shape.Len())
		for i := range values {
			values[i] = float32(rng.NormFloat64())
		}
		if v.Name == "count" {
			values[0] = KeysCounted
		}
		tensors = append(tensors, tensor.Of(values, v.Shape...).To(v.DType))
	}
	return tensors
}

// run sends inputs and weights each the way that a job's go.
func run(ctx context.Context, d backend.Device, g *graph.Graph, operands []tensor.Tensor) ([]float32, error) {
	program, err := d.Compile(ctx, g)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	var buffers []backend.Buffer
	defer func() {
		for _, b := range buffers {
			b.Close()
		}
	}()
	keep := func(b backend.Buffer, e error) {
		if err = e; err == nil {
			buffers = append(buffers, b)
		}
	}
	out := tensor.New(g.Outputs[0].DType, g.Outputs[0].Shape...)
	keep(d.Alloc(program.Scratch()))
	if err == nil {
		keep(d.Alloc(int64(len(out.Data))))
	}
	for i := 0; err == nil && i < len(operands); i++ {
		if t := operands[i]; i >= len(g.Inputs) {
			keep(d.Load(t.DType, t))
		} else if keep(d.Alloc(int64(len(t.Data)))); err == nil {
			err = buffers[2+i].Write(t.Data)
		}
	}
	if err == nil {
		err = program.Run(ctx, buffers[2:], buffers[1:2], buffers[0])
	}
	if err == nil {
		err = buffers[1].Read(out.Data)
	}
	return out.Floats(), err
}
