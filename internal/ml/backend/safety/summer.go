package safety

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Summer implements [backend.Sampling], if the device does and its sums have the right bits. The plainer method is to sample on the host.
func (n *Net) Summer(ctx context.Context, length int) (backend.Summer, error) {
	summer, err := backend.SummerOf(ctx, n.Device, length)
	if summer == nil || n.options.Plain {
		return nil, err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	v := Verdict{Operator: fmt.Sprintf("Sum fp32[%d]", length), Method: Method{Kernel: "the sampler's kernel"}}
	if _, passed := n.chosen[v.Operator]; passed {
		return summer, nil
	}
	if n.warned[v.Kernel] {
		return nil, nil
	}

	if stored, known := n.log.find(v); known {
		v = stored
	} else if err := n.log.RuledOut(ctx, v.Kernel); err != nil {
		v.Failure = err.Error()
	} else if !n.options.Unchecked {
		switch err := n.checkSums(ctx, summer, length, v); {
		case errors.Is(err, backend.ErrOutOfMemory): // which says nothing about the kernel
			return nil, nil
		case ctx.Err() != nil || errors.Is(err, backend.ErrLost):
			return nil, cmp.Or(ctx.Err(), err)
		case err != nil:
			v.Failure = err.Error()
		}
		_ = n.log.store(v) // a cache that cannot be written only costs time
	}
	if v.Failure != "" {
		n.warned[v.Kernel] = true
		n.options.Warn(fmt.Sprintf("%v cannot run %s: %s; sampling on the host, which is slower", v.Method, v.Operator, v.Failure))
		return nil, nil
	}
	n.chosen[v.Operator] = choice{}
	return summer, nil
}

// checkSums adds five random arrays into the first, and moves that to the result.
func (n *Net) checkSums(ctx context.Context, summer backend.Summer, length int, v Verdict) (err error) {
	const factor = 0.7
	weights, g := []float64{0.3, -1.1, 1 / 3.0, 1e-3, -0.9}, graph.New("check", tensor.F32)
	for range weights {
		g.Input("x", tensor.F32, length)
	}
	g.Output(g.Inputs[0].Add(g.Inputs[1])) // for its shape
	bench, operands := &Bench{Device: n.Device}, Operands(g)
	if err := bench.Prepare(g, operands); err != nil {
		return errors.Join(err, bench.Close())
	}
	terms := make([]backend.Term, len(weights))
	for i, weight := range weights {
		terms[i] = backend.Term{Weight: weight, Values: bench.buffers[i]}
	}
	err = n.log.Try(ctx, Attempt{Verdict: v}, func() error {
		first, whole := terms[0].Values, backend.Box{Extents: [4]int{1, 1, 1, length}}
		return cmp.Or(summer.Sum(first, length, factor, terms...), summer.Move(bench.buffers[len(terms)], first, whole))
	})
	if errors.Is(err, backend.ErrLost) { // the attempt may still be running
		return err
	}

	var got, want [][]float32
	for _, w := range windows(g.Outputs[0]) {
		values, readErr := bench.Read(g.Outputs[0], w.from, w.length)
		got, want, err = append(got, values), append(want, sumOf(operands, weights, factor, w)), cmp.Or(err, readErr)
	}
	return errors.Join(cmp.Or(err, compare(got, want, 0)), bench.Close())
}

// sumOf is the definition of [backend.Summer]'s Sum. Its conversions forbid a fused multiply-add.
func sumOf(operands []Operand, weights []float64, factor float64, w window) []float32 {
	sums := make([]float32, w.length)
	for j := range sums {
		total := 0.0
		for i, operand := range operands {
			if total += float64(weights[i] * float64(operand.elements(w.from+j, 1)[0])); i == 1 {
				total = float64(total * factor)
			}
		}
		sums[j] = float32(total)
	}
	return sums
}
