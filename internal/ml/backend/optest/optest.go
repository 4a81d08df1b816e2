// Package optest is the operator suite: every device runs it, and must agree with ref.
package optest

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

// Float32 sums differ from ref's float64 ones by a few times 6e-8, growing slowly with their
// length. A bf16 result may round the other way, by 2^-8 of its size in a few elements, and
// attention may round its softmax weights to bf16 as well.
var tolerances = map[tensor.DType]float64{tensor.F32: 2e-6, tensor.BF16: 4e-3}

// A variant is a graph's precision, and the format of its checkpoint.
type variant struct{ precision, stored tensor.DType }

var variants = []variant{
	{tensor.F32, tensor.F32}, {tensor.F32, tensor.BF16}, {tensor.F32, tensor.F16},
	{tensor.BF16, tensor.BF16}, {tensor.BF16, tensor.F32}, {tensor.BF16, tensor.F16},
}

// Run tests devices on every operator, in each precision and from each format of weights.
func Run(t *testing.T, devices ...backend.Device) {
	cases := cases()
	for _, c := range cases {
		for _, v := range variants {
			p := newProblem(c, v)
			if len(p.weights) == 0 && v.stored != v.precision {
				continue
			}
			t.Run(c.name+"/"+v.precision.String()+"/"+v.stored.String(), func(t *testing.T) { p.check(t, devices) })
		}
	}
	t.Run("cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, d := range devices {
			if _, err := newProblem(cases[0], variants[0]).solve(ctx, d); !errors.Is(err, context.Canceled) {
				t.Errorf("%s returned %v", d.Name(), err)
			}
		}
	})
}

// Identical tests that two devices agree to the bit.
func Identical(t *testing.T, a, b backend.Device) {
	for _, c := range cases() {
		for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
			p := newProblem(c, variant{precision, precision})
			tensortest.Close(t, c.name, p.mustSolve(t, a), p.mustSolve(t, b), 0)
		}
	}
}

// A problem is a graph with values for its inputs and parameters.
type problem struct {
	graph   *graph.Graph
	inputs  []tensor.Tensor
	weights weights.Memory

	quantization graph.Quantization
}

func newProblem(c testCase, v variant) problem {
	p := problem{graph: graph.New(c.name, v.precision), weights: weights.Memory{}}
	b := builder{p.graph, map[*graph.Value]float32{}}
	p.graph.Output(c.build(b))
	rng := rand.New(rand.NewPCG(1, 2))
	for _, in := range p.graph.Inputs {
		x := tensortest.Random(rng, c.deviation, in.DType, in.Shape...)
		if n, ok := b.counts[in]; ok {
			x.Floats()[0] = n
		} else if in.Name == "count" {
			x.Floats()[0] = probe.KeysCounted
		}
		p.inputs = append(p.inputs, x)
	}
	for _, param := range p.graph.Params {
		// A device may round a stored weight to its parameter's format, or not: leave nothing to round.
		names, shape := param.Tensors()
		for _, name := range names {
			p.weights[name] = tensortest.Random(rng, 1, param.DType, shape...).To(v.stored)
		}
	}
	return p
}

func (p problem) check(t *testing.T, devices []backend.Device) {
	want := p.mustSolve(t, ref.Device{})
	for _, d := range devices {
		tensortest.Close(t, d.Name(), p.mustSolve(t, d), want, tolerances[p.graph.Precision])
	}

	// The pipeline finds a NaN at the end of a stage, so no operator may swallow one.
	x := p.inputs[0]
	x.DType.Encode(x.Data, slices.Repeat([]float32{math.Float32frombits(0x7fffffff)}, x.Shape.Len()))
	for _, d := range devices {
		if !slices.ContainsFunc(p.mustSolve(t, d).Floats(), func(y float32) bool { return math.IsNaN(float64(y)) }) {
			t.Errorf("%s lost a NaN", d.Name())
		}
	}
}

func (p problem) mustSolve(t *testing.T, d backend.Device) tensor.Tensor {
	t.Helper()
	out, err := p.solve(t.Context(), d)
	if err != nil {
		t.Fatalf("%s: %v", d.Name(), err)
	}
	return out
}

func (p problem) solve(ctx context.Context, d backend.Device) (tensor.Tensor, error) {
	w := &nn.Weights{Source: p.weights, Device: d, Precision: p.graph.Precision, Quantization: p.quantization}
	defer func() { _ = w.Release() }()
	s := nn.NewSession(w)
	defer s.Close()
	var in []nn.Array
	for _, t := range p.inputs {
		in = append(in, s.Upload(t))
	}
	return s.Download(s.Call(ctx, s.Compile(ctx, p.graph), "", in...)[0])
}
