package optest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
)

// The depths give every size of group, and more than one block of a kernel.
var int8Sizes = slices.Concat(linearSizes, [][3]int{{50, 48, 70}, {5, 768, 130}, {55, 8448, 9}})

func int8Cases() (all []testCase) {
	for _, s := range int8Sizes {
		all = append(all, testCase{fmt.Sprint("int8", s), 1, func(b builder) *graph.Value { return b.x(s[0], s[1]).Linear(b.weight(s[2], s[1]), nil) }})
	}
	return append(all,
		testCase{"int8 with a bias", 1, func(b builder) *graph.Value { return b.x(2, 9, 256).LinearF32(b.weight(37, 256), b.vector(37)) }},
		testCase{"int8 stack with an activation", 1, func(b builder) *graph.Value { return b.x(1, 5, 32).Linear(b.stack(7, 32), nil).Activate(graph.GELU) }},
		testCase{"int8 stack of inputs", 1, func(b builder) *graph.Value { return b.x(3, 5, 64).Linear(b.stack(16, 64), nil) }},
		testCase{"int8 with rows of zeros", 1, func(b builder) *graph.Value { return b.x(20, 1).Activate(graph.ReLU).Linear(b.weight(3, 1), nil) }},
	)
}

// RunInt8 tests devices on the operator that not every device has.
func RunInt8(t *testing.T, devices ...backend.Device) {
	for _, c := range int8Cases() {
		for _, v := range []struct {
			name string
			variant
			graph.Quantization
		}{
			{"fp32", variant{tensor.F32, tensor.F32}, graph.Int8},
			{"bf16", variant{tensor.BF16, tensor.F16}, graph.Int8},
			{"unrotated", variant{tensor.F32, tensor.BF16}, graph.UnrotatedInt8},
		} {
			p := newProblem(c, v.variant)
			p.graph.Quantizable, p.quantization = true, v.Quantization
			t.Run(c.name+"/"+v.name, func(t *testing.T) { p.check(t, devices) })
		}
	}
}

// RunQuantized tests devices on products whose weights are stored in each quantized format, with 8-bit arithmetic too
// if they have it. A device passes whether it keeps a format or not.
func RunQuantized(t *testing.T, devices ...backend.Device) {
	rng := rand.New(rand.NewPCG(3, 4))
	check := func(name string, c testCase, store func(i int, shape tensor.Shape) tensor.Tensor) {
		for _, v := range []struct {
			precision tensor.DType
			graph.Quantization
		}{{tensor.F32, graph.Unquantized}, {tensor.BF16, graph.Unquantized}, {tensor.F32, graph.Int8}} {
			p := newProblem(c, variant{v.precision, v.precision})
			p.graph.Quantizable, p.quantization = true, v.Quantization
			for i, name := range slices.Sorted(maps.Keys(p.weights)) {
				if shape := p.weights[name].Shape; len(shape) == 2 {
					p.weights[name] = store(i, shape)
				}
			}
			able := slices.DeleteFunc(slices.Clone(devices), func(d backend.Device) bool { return v.Quantization == graph.Int8 && !backend.HasInt8(d) })
			t.Run(fmt.Sprint(name, "/", v), func(t *testing.T) { p.check(t, able) })
		}
	}
	product := func(in int) testCase {
		return testCase{"quantized", 1, func(b builder) *graph.Value { return b.x(5, in).Linear(b.weight(19, in), b.vector(19)) }}
	}
	format := func(dtype tensor.DType, group int) func(int, tensor.Shape) tensor.Tensor {
		return func(_ int, shape tensor.Shape) tensor.Tensor {
			w := tensortest.Quantized(rng, dtype, shape[0], shape[1])
			w.Group = group
			return w
		}
	}

	for dtype := tensor.I8; dtype <= tensor.Q6_K; dtype++ {
		check(dtype.String(), product(max(3*dtype.Block(), 301/dtype.Block()*dtype.Block())), format(dtype, 0))
	}
	for group := 4; group <= 1024; group *= 4 {
		check(fmt.Sprint("int8 rotated by ", group), product(3*group), format(tensor.I8, group))
	}
	check("fp8 with no scales", product(40), func(i int, shape tensor.Shape) tensor.Tensor {
		w := format(tensor.F8E4M3, 0)(i, shape)
		w.Scales = nil
		return w
	})
	stack := testCase{"quantized stack", 1, func(b builder) *graph.Value { return b.x(1, 5, 256).Linear(b.stack(7, 256), nil) }}
	check("a stack", stack, format(tensor.I8, 256))
	check("a mixed stack", stack, func(i int, shape tensor.Shape) tensor.Tensor {
		if i == 1 {
			return tensortest.Random(rng, 1, tensor.BF16, shape...)
		}
		return format([]tensor.DType{0: tensor.Q4_K, 2: tensor.Q6_K}[i], 0)(i, shape)
	})
}
