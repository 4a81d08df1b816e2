package safety

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A Check is one node of a graph, as a graph of its own.
type Check struct {
	// Operator has the node's settings, formats and shapes. Nodes that are alike in those share a verdict.
	Operator string
	*graph.Graph

	node *graph.Value // in the graph that it came from
}

// Checks returns one for each node that is not a mere view.
func Checks(g *graph.Graph) (checks []Check) {
	for _, step := range backend.Steps(g) {
		c := Check{Graph: graph.New("check", g.Precision), node: step.Node}
		c.Output(c.copyOf(step.Node))
		c.Operator = describe(c.result())
		checks = append(checks, c)
	}
	return checks
}

// copyOf adds a node to the check's graph. The node before it comes too if devices do both in one kernel.
func (c Check) copyOf(node *graph.Value) *graph.Value {
	v := &graph.Value{Op: node.Op, DType: node.DType, Shape: node.Shape}
	for i, arg := range node.Args {
		if i == 0 && fusable(arg.Op, node.Op) {
			v.Args = append(v.Args, c.copyOf(arg))
			continue
		}
		input := c.Input("x", arg.DType, arg.Shape...)
		input.Stack = arg.Stack
		v.Args = append(v.Args, input)
	}
	c.Nodes = append(c.Nodes, v)
	return v
}

func fusable(first, second graph.Op) (ok bool) {
	switch second.(type) {
	case graph.RoPE, graph.Activation:
		_, ok = first.(graph.RMSNorm)
	case graph.LayerNormModulate:
		_, ok = first.(graph.AddGated)
	}
	return ok
}

// describe returns, for example, "Linear{}(bf16[24, 2048], bf16[48, 2048]) bf16[24, 48]".
func describe(v *graph.Value) string {
	format := fmt.Sprintf("%v%v", v.DType, v.Shape)
	if v.Op == nil {
		return format
	}
	var args []string
	for _, arg := range v.Args {
		args = append(args, describe(arg))
	}
	return fmt.Sprintf("%s%v(%s) %s", strings.TrimPrefix(fmt.Sprintf("%T", v.Op), "graph."), v.Op, strings.Join(args, ", "), format)
}

func (c Check) result() *graph.Value { return c.Outputs[0] }

// bytes returns the size of the operands and the result.
func (c Check) bytes() (total int64) {
	for _, v := range slices.Concat(c.Inputs, c.Outputs) {
		total += v.Bytes()
	}
	return total
}

// check runs a method once, and compares its result with the operator's definition.
func (n *Net) check(ctx context.Context, c Check, method int, v Verdict) error {
	operands := Operands(c.Graph)
	got, err := n.run(ctx, c, method, v, operands)
	if errors.Is(err, backend.ErrOutOfMemory) && n.options.Evict != nil {
		if err = n.options.Evict(); err == nil {
			got, err = n.run(ctx, c, method, v, operands)
		}
	}
	if err != nil {
		return err
	}
	return compare(got, c.expected(operands), c.tolerance())
}

// run returns the windows of a method's result.
func (n *Net) run(ctx context.Context, c Check, method int, v Verdict, operands []Operand) (got [][]float32, err error) {
	bench := &Bench{Device: n.Device}
	if err := bench.Prepare(c.Graph, operands); err != nil {
		return nil, errors.Join(err, bench.Close())
	}
	var program backend.Program
	err = n.log.Try(ctx, Attempt{Verdict: v, FLOPs: c.FLOPs().Total()}, func() (err error) {
		if program, err = n.compile(ctx, c, method); err != nil {
			return err
		}
		return bench.Run(ctx, program)
	})
	if errors.Is(err, backend.ErrLost) { // the attempt may still be running
		return nil, err
	}
	for _, w := range windows(c.result()) {
		if err == nil {
			var values []float32
			values, err = bench.Read(c.result(), w.from, w.length)
			got = append(got, values)
		}
	}
	if program != nil {
		err = errors.Join(err, program.Close())
	}
	return got, errors.Join(err, bench.Close())
}

// A window is some consecutive elements of a result.
type window struct{ from, length int }

// windows returns the first elements, the last, and some from each stretch between. Each is one head of an attention's query.
func windows(result *graph.Value) (list []window) {
	const count, length = 64, 128
	total := result.Shape.Len()
	places, rng := (total+length-1)/length, rand.New(rand.NewPCG(1, 2))
	n := min(count, places)
	for i := range n {
		first, end := places*i/n, places*(i+1)/n
		place := first + rng.IntN(end-first)
		switch i {
		case 0:
			place = first
		case n - 1:
			place = end - 1
		}
		list = append(list, window{place * length, min(length, total-place*length)})
	}
	return list
}

// expected computes the windows in float64.
func (c Check) expected(operands []Operand) [][]float32 {
	list := windows(c.result())
	want := make([][]float32, len(list))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, w := range list {
		group.Go(func() error {
			element := ref.Elements(c.result(), func(v *graph.Value) ref.Source { return operands[slices.Index(c.Inputs, v)].elements })
			for j := range w.length {
				want[i] = append(want[i], float32(element(w.from+j)))
			}
			if c.tolerance() == 0 {
				want[i] = tensor.Of(want[i], w.length).To(c.result().DType).Floats()
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return want
}

// tolerance is the error allowed, relative to the result's size. Rounding to bf16 gives up to 4e-3. A float32 sum of
// 100,000 terms gives 1e-5, and TF32 in its place 3e-4. A misplaced element gives far more than either limit.
// The sums of an 8-bit product are exact, and each of its roundings is defined, so it must have the same bits.
func (c Check) tolerance() float64 {
	if _, exact := c.result().Op.(graph.LinearInt8); exact {
		return 0
	}
	if slices.ContainsFunc(slices.Concat(c.Inputs, c.Nodes), func(v *graph.Value) bool { return v.DType == tensor.BF16 }) {
		return 1e-2
	}
	return 1e-4
}

// compare applies the tolerance to the root mean square of the errors, and a multiple of it to each one.
func compare(gotWindows, wantWindows [][]float32, tolerance float64) error {
	const single = 8
	got, want := slices.Concat(gotWindows...), slices.Concat(wantWindows...)
	var squares, errorSquares, worst float64
	for _, w := range want {
		squares += float64(w) * float64(w)
	}
	// The operands are sized to give results near 1. Those of a tiny tensor may all be small by chance.
	size := max(math.Sqrt(squares/float64(len(want))), 0.25)
	for i, w := range want {
		d := float64(got[i]) - float64(w)
		errorSquares, worst = errorSquares+d*d, max(worst, math.Abs(d)/(size+math.Abs(float64(w))))
	}
	if off := math.Sqrt(errorSquares/float64(len(want))) / size; !(off <= tolerance) {
		return fmt.Errorf("its result is off by %.2g, and the limit is %.2g", off, tolerance)
	}
	if worst > single*tolerance {
		return fmt.Errorf("an element of its result is off by %.2g, and the limit is %.2g", worst, single*tolerance)
	}
	return nil
}
