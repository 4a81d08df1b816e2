package safety

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// HasInt8 implements [backend.Quantizer], if the device does.
func (n *Net) HasInt8() bool { return backend.HasInt8(n.Device) }

// Keeps implements [backend.Dequantizer], if the device does, but for the formats that it is known to get wrong.
func (n *Net) Keeps(dtype tensor.DType) bool {
	return backend.Keeps(n.Device, dtype) && n.verdictOn(dtype).Failure == ""
}

// Load implements [backend.Device]. It checks how the device reads a quantized format when it first meets one.
// The plainer method is to widen the weights on the host.
func (n *Net) Load(as tensor.DType, weights ...tensor.Tensor) (backend.Buffer, error) {
	weights = slices.Clone(weights)
	for i, t := range weights {
		if t.DType == as || !t.DType.Quantized() {
			continue
		}
		if err := n.checkFormat(context.Background(), t.DType); err != nil {
			return nil, err
		}
		if !n.Keeps(t.DType) {
			weights[i] = t.To(as)
		}
	}
	return n.Device.Load(as, weights...)
}

// A formatVerdict is one on a quantized format. It has no failure until that is known.
type formatVerdict struct {
	Verdict
	known bool
}

func (n *Net) verdictOn(dtype tensor.DType) formatVerdict {
	if v, ok := n.formats.Load(dtype); ok {
		return v.(formatVerdict)
	}
	v := formatVerdict{Verdict: Verdict{Operator: dtype.String(), Method: Method{Kernel: "the kernel that reads quantized weights"}}}
	if stored, known := n.log.find(v.Verdict); known {
		v = formatVerdict{stored, true}
	} else if err := n.log.RuledOut(context.Background(), v.Kernel); err != nil {
		v.Failure, v.known = err.Error(), true
	}
	n.remember(dtype, v)
	return v
}

// remember keeps a verdict for this run, and tells of the first failure.
func (n *Net) remember(dtype tensor.DType, v formatVerdict) {
	n.formats.Store(dtype, v)
	if v.Failure != "" {
		n.formatFailed.Do(func() {
			n.options.Warn(fmt.Sprintf("%v failed on %v: %s; such weights are widened before they go to %s, and take more of its memory",
				v.Method, dtype, v.Failure, n.Name()))
		})
	}
}

// checkFormat returns an error only if the check could not be made.
func (n *Net) checkFormat(ctx context.Context, dtype tensor.DType) error {
	v := n.verdictOn(dtype)
	if v.known || n.options.Unchecked || !backend.Keeps(n.Device, dtype) {
		return nil
	}
	weight := randomWeight(dtype)
	g := graph.New("check", tensor.F32)
	g.Output(g.Input("x", tensor.F32, 4, weight.Shape[1]).Linear(g.Scope().Weight("weight", weight.Shape...), nil))
	program, err := n.Compile(ctx, g)
	if err != nil {
		return err
	}
	var results [2][][]float32
	for i, t := range []tensor.Tensor{weight.To(tensor.F32), weight} {
		if results[i], err = n.multiplyBy(ctx, g, program, t, v.Verdict); err != nil {
			return errors.Join(err, program.Close())
		}
	}
	if err := compare(results[1], results[0], 1e-4); err != nil {
		v.Failure = err.Error()
	}
	v.known = true
	n.remember(dtype, v)
	_ = n.log.store(v.Verdict) // a cache that cannot be written only costs time
	return program.Close()
}

// multiplyBy runs a product's program on a weight.
func (n *Net) multiplyBy(ctx context.Context, g *graph.Graph, program backend.Program, weight tensor.Tensor, v Verdict) (_ [][]float32, err error) {
	bench := &Bench{Device: n.Device}
	defer func() { err = errors.Join(err, bench.Close()) }()
	if err := bench.Prepare(g, Operands(g)); err != nil {
		return nil, err
	}
	if err := bench.load(g.Params[0], weight); err != nil {
		return nil, err
	}
	if err := n.log.Try(ctx, Attempt{Verdict: v}, func() error { return bench.Run(ctx, program) }); err != nil {
		return nil, err
	}
	result, err := bench.Read(g.Outputs[0], 0, g.Outputs[0].Shape.Len())
	return [][]float32{result}, err
}

// randomWeight returns random bytes, which are drawn again for each block that has a value above 1000, or a NaN.
func randomWeight(dtype tensor.DType) tensor.Tensor {
	const rows, width = 24, 768
	t, rng, values := tensor.New(dtype, rows, width), rand.NewChaCha8([32]byte{}), make([]float32, dtype.Block())
	for block := range slices.Chunk(t.Data, dtype.Bytes(dtype.Block())) {
		for wild := true; wild; {
			_, _ = rng.Read(block) // it never fails
			dtype.Decode(values, block)
			wild = slices.ContainsFunc(values, func(x float32) bool { return !(x*x < 1e6) })
		}
	}
	if dtype.Block() == 1 {
		for i := range rows {
			t.Scales = append(t.Scales, 1+float32(i)/rows)
		}
	}
	if dtype == tensor.I8 {
		t.Group = tensor.RotationGroup(width)
	}
	return t
}
