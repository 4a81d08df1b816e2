package tensorrt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Sound devices round in different places. Through the VAE's decoder, the deepest graph, that comes
// to 1e-2 in bf16. So the check finds an engine that is broken, not one that is slightly less exact.
var tolerances = map[tensor.DType]float64{tensor.F32: 2e-4, tensor.BF16: 6e-2}

// checkSize spares the minutes of a build to a graph that not even the device below could run.
func (d *Device) checkSize(ctx context.Context, g *graph.Graph) error {
	program, err := d.Card.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()
	if program.Scratch()+operandBytes(g) > d.capacity {
		return errTooLarge
	}
	return nil
}

func operandBytes(g *graph.Graph) (bytes int64) {
	for _, v := range slices.Concat(g.Inputs, g.Params, g.Outputs) {
		bytes += v.Bytes()
	}
	return bytes
}

// check runs a program and the device below on the same random operands, at their full size, and times both.
func (d *Device) check(ctx context.Context, g *graph.Graph, program backend.Program) (verdict, error) {
	got, with, err := d.try(ctx, g, program)
	if err != nil {
		return verdict{}, err
	}
	trusted, err := d.Card.Compile(ctx, g)
	if err != nil {
		return verdict{}, err
	}
	defer trusted.Close()
	want, without, err := d.try(ctx, g, trusted)
	if err != nil {
		return verdict{}, err
	}
	for i, limit := 0, tolerances[g.Precision]; i < len(want); i++ {
		if off := probe.Distance(got[i], want[i]); !(off <= limit) {
			return verdict{}, fmt.Errorf("result %d of %d is off by %.2g from %s, limit %.2g", i+1, len(want), off, d.Card.Name(), limit)
		}
	}
	return verdict{With: with, Without: without}, nil
}

// try returns a sample of each output of a program's first run, and of each input that it updates.
// That run also loads the kernels, so the time is that of later ones.
func (d *Device) try(ctx context.Context, g *graph.Graph, program backend.Program) (results [][]float32, took time.Duration, err error) {
	operands := slices.Concat(g.Inputs, g.Params)
	values := slices.Concat(operands, g.Outputs, []*graph.Value{temporary(program.Scratch())})
	var buffers []backend.Buffer
	defer func() { err = errors.Join(err, closeAll(buffers)) }()
	for i, v := range values {
		b, err := d.Alloc(v.Bytes())
		if err != nil {
			return nil, 0, err
		}
		buffers = append(buffers, b)
		if i < len(operands) {
			if err := fill(b, g, v, uint64(i)); err != nil {
				return nil, 0, err
			}
		}
	}
	run := func() error {
		return program.Run(ctx, buffers[:len(operands)], buffers[len(operands):len(values)-1], buffers[len(values)-1])
	}
	if err := run(); err != nil {
		return nil, 0, err
	}

	wanted := slices.Clone(g.Outputs)
	for _, u := range g.Updates {
		wanted = append(wanted, u.Input)
	}
	results = make([][]float32, len(wanted))
	for i := 0; err == nil && i < len(wanted); i++ {
		results[i], err = sample(buffers[slices.Index(values, wanted[i])], wanted[i])
	}
	if err == nil {
		took, err = d.shortest(run)
	}
	return results, took, err
}

// shortest returns the best time of three runs, or of fewer if they are long enough to be steady.
func (d *Device) shortest(run func() error) (time.Duration, error) {
	best := time.Duration(math.MaxInt64)
	for range 3 {
		took, err := d.library.Time(run)
		if err != nil {
			return 0, err
		}
		best = min(best, took)
		if best > 100*time.Millisecond {
			break
		}
	}
	return best, nil
}

// deviation sizes a random operand so that every operator shows in the results. Products keep their
// input's size, and attention is sharp: a flat one averages its values away, and any mistake with them.
func deviation(g *graph.Graph, v *graph.Value) float64 {
	for _, node := range g.Nodes {
		if len(node.Args) < 2 {
			continue
		}
		second := node.Args[1].Storage() == v
		switch node.Op.(type) {
		case graph.Linear:
			if second {
				return 1 / math.Sqrt(float64(node.Args[1].Shape.Last()))
			}
		case graph.Conv3D:
			if second {
				return 1 / math.Sqrt(float64(v.Shape[1:].Len()))
			}
		case graph.RoPE:
			if second || node.Args[2] == v {
				return 1.5
			}
		case graph.Attention, graph.NeighborhoodAttention:
			if second {
				return 4
			}
		}
	}
	return 1
}

// fill repeats a stretch of normal values, whose length is prime so that it lines up with no axis.
// A padded attention's count is two thirds of its keys.
func fill(b backend.Buffer, g *graph.Graph, v *graph.Value, seed uint64) error {
	for _, node := range g.Nodes {
		if op, ok := node.Op.(graph.Attention); ok && op.Mask == graph.Padded && node.Args[3].Storage() == v {
			return b.Write(tensor.Bytes([]float32{float32(node.Args[1].Shape[0]*2/3 + 1)}))
		}
	}
	deviation := deviation(g, v)
	const period, periodsAtOnce = 65521, 64
	rng, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, min(v.Shape.Len(), period))
	for i := range values {
		values[i] = float32(rng.NormFloat64() * deviation)
	}
	block := bytes.Repeat(tensor.Of(values, len(values)).To(v.DType).Data, min(v.Shape.Len()/len(values), periodsAtOnce))
	for at := int64(0); at < v.Bytes(); at += int64(len(block)) {
		n := min(v.Bytes()-at, int64(len(block)))
		if err := b.Slice(at, n).Write(block[:n]); err != nil {
			return err
		}
	}
	return nil
}

// sample reads all of a small value, and of a large one windows that reach from end to end.
func sample(b backend.Buffer, v *graph.Value) (values []float32, err error) {
	n, size := v.Shape.Len(), v.DType.Size()
	windows, length := 64, 1<<14
	if n <= windows*length {
		windows, length = 1, n
	}
	for i := 0; err == nil && i < windows; i++ {
		t, from := tensor.New(v.DType, length), (n-length)*i/max(windows-1, 1)
		err = b.Slice(int64(from*size), int64(length*size)).Read(t.Data)
		values = append(values, t.Floats()...)
	}
	return values, err
}
