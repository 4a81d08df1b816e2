package tensorrt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/backend/safety"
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
	bench := &safety.Bench{Device: d}
	defer func() { err = errors.Join(err, bench.Close()) }()
	if err := bench.Prepare(g, safety.Operands(g)); err != nil {
		return nil, 0, err
	}
	run := func() error { return bench.Run(ctx, program) }
	if err := run(); err != nil {
		return nil, 0, err
	}

	wanted := slices.Clone(g.Outputs)
	for _, u := range g.Updates {
		wanted = append(wanted, u.Input)
	}
	results = make([][]float32, len(wanted))
	for i := 0; err == nil && i < len(wanted); i++ {
		results[i], err = sample(bench, wanted[i])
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

// sample reads all of a small value, and of a large one windows that reach from end to end.
func sample(bench *safety.Bench, v *graph.Value) (values []float32, err error) {
	n, windows, length := v.Shape.Len(), 64, 1<<14
	if n <= windows*length {
		windows, length = 1, n
	}
	for i := 0; err == nil && i < windows; i++ {
		var window []float32
		window, err = bench.Read(v, (n-length)*i/max(windows-1, 1), length)
		values = append(values, window...)
	}
	return values, err
}
