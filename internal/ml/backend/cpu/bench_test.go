package cpu_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

type benchmark struct {
	name  string
	flops float64
	build func(g *graph.Graph) *graph.Value
}

// The shapes are those of the 2B model on a 512x512 image, unless the name says otherwise.
var benchmarks = []benchmark{
	{"linear", 2 * 1024 * 2048 * 2048, linear(1024, 2048, 2048)},
	{"linear-mlp", 2 * 1024 * 8192 * 2048, linear(1024, 8192, 2048)},
	{"linear-mlp-up", 2 * 1024 * 8192 * 2048, linear(1024, 2048, 8192)},
	{"linear-t5", 2 * 210 * 1024 * 65536, linear(210, 1024, 65536)},
	{"attention", 4 * 1024 * 1024 * 2048, attention(1024, 16)},
	{"attention-4096", 4 * 4096 * 4096 * 512, attention(4096, 4)},
	{"attention-31104", 4 * 31104 * 31104 * 128, attention(31104, 1)},
	{"conv-96", 2 * 256 * 256 * 96 * 96 * 9, conv(256, 96)},
	{"conv-384", 2 * 64 * 64 * 384 * 384 * 9, conv(64, 384)},
	{"gelu", 0, func(g *graph.Graph) *graph.Value { return g.Input("x", g.Precision, 1024, 8192).Activate(graph.GELU) }},
	{"rmsnorm", 0, func(g *graph.Graph) *graph.Value {
		return g.Input("x", g.Precision, 16*1024, 128).RMSNorm(g.Scope().Vector("gain", 128), 1e-6)
	}},
}

func linear(rows, in, out int) func(*graph.Graph) *graph.Value {
	return func(g *graph.Graph) *graph.Value {
		return g.Input("x", g.Precision, rows, in).Linear(g.Scope().Weight("w", out, in), nil)
	}
}

func attention(tokens, heads int) func(*graph.Graph) *graph.Value {
	return func(g *graph.Graph) *graph.Value {
		x := func() *graph.Value { return g.Input("x", g.Precision, tokens, heads, 128) }
		return x().Attention(x(), x(), nil, 0.09)
	}
}

func conv(side, channels int) func(*graph.Graph) *graph.Value {
	return func(g *graph.Graph) *graph.Value {
		op := graph.Conv3D{Stride: [3]int{1, 1, 1}, Pad: [3][2]int{{2, 0}, {1, 1}, {1, 1}}}
		return g.Input("x", g.Precision, 1, side, side, channels).Conv3D(g.Scope().Weight("w", channels, channels, 3, 3, 3), nil, op)
	}
}

// BenchmarkOperators runs each set of kernels in its default precision, on bf16 weights. It counts the
// operations of the plain method, so those of Strassen and Winograd can pass the peak.
func BenchmarkOperators(b *testing.B) {
	for _, kernels := range slices.DeleteFunc(cpu.Available(), func(name string) bool { return strings.HasSuffix(name, "emulated") }) {
		for _, bench := range benchmarks {
			b.Run(kernels+"/"+bench.name, func(b *testing.B) {
				bench.run(b, device(b, cpu.Options{Kernels: kernels}), tensor.BF16, graph.Unquantized)
			})
		}
	}
}

// BenchmarkInt8 gives the linear layers' share of the 8-bit peak, with the rotation and the rounding of their inputs counted.
func BenchmarkInt8(b *testing.B) {
	devices := cpu.Int8Devices(0)
	for _, d := range devices[:len(devices)-1] { // the last is in Go
		for _, bench := range benchmarks {
			if strings.HasPrefix(bench.name, "linear") {
				b.Run(d.Kernels()+"/"+bench.name, func(b *testing.B) { bench.run(b, d, tensor.BF16, graph.Int8) })
			}
		}
	}
}

// BenchmarkStored shows what it costs to widen a quantized weight at each use.
func BenchmarkStored(b *testing.B) {
	for dtype := tensor.F16; dtype <= tensor.Q6_K; dtype++ {
		b.Run(dtype.String(), func(b *testing.B) { benchmarks[0].run(b, device(b, cpu.Options{}), dtype, graph.Unquantized) })
	}
}

// BenchmarkDecoding gives the share of the memory's bandwidth at which a language model reads its weights, and its keys and values.
func BenchmarkDecoding(b *testing.B) {
	type variant struct {
		rows              int
		precision, stored tensor.DType
		graph.Quantization
	}
	variants := []variant{{4, tensor.F32, tensor.BF16, 0}, {1, tensor.BF16, tensor.BF16, 0}, {1, tensor.F32, tensor.I8, graph.Int8}}
	for dtype := tensor.F32; dtype <= tensor.Q6_K; dtype++ {
		variants = append(variants, variant{1, tensor.F32, dtype, graph.Unquantized})
	}
	d, rng := device(b, cpu.Options{}), rand.New(rand.NewPCG(1, 2))

	// Each graph has many layers, so that no cache holds them.
	const bytes = 256 << 20
	repeated := func(t tensor.Tensor, rows int) tensor.Tensor {
		n := rows / t.Shape[0]
		t.Shape, t.Data, t.Scales = append(tensor.Shape{rows}, t.Shape[1:]...), slices.Repeat(t.Data, n), slices.Repeat(t.Scales, n)
		if len(t.Scales) == 0 {
			t.Scales = nil
		}
		return t
	}
	run := func(b *testing.B, g *graph.Graph, w *nn.Weights, read int, input func(v *graph.Value) tensor.Tensor) {
		g.Decoding, g.Quantizable = true, true
		s := nn.NewSession(w)
		defer s.Close()
		m, in, out := s.Compile(b.Context(), g), s.Zeros(g.Inputs...), s.Zeros(g.Outputs...)
		for i, v := range g.Inputs {
			s.Write(in[i], input(v))
		}
		s.Run(b.Context(), m, "", out, in...)
		bandwidth := d.ReadBandwidth(b.Context())
		for b.Loop() {
			s.Run(b.Context(), m, "", out, in...)
		}
		if s.Err() != nil {
			b.Fatal(s.Err())
		}
		rate := float64(read*b.N) / b.Elapsed().Seconds()
		b.ReportMetric(rate/1e9, "GB/s")
		b.ReportMetric(100*rate/bandwidth, "%bandwidth")
	}

	for _, v := range variants {
		for _, shape := range [][2]int{{2048, 2048}, {2048, 9216}, {131072, 2048}} {
			b.Run(fmt.Sprintf("%dx%d/rows=%d,%v,weights=%v,int8=%t", shape[0], shape[1], v.rows, v.precision, v.stored, v.Quantization != 0), func(b *testing.B) {
				g, src, read := graph.New("linear", v.precision), weights.Memory{}, 0
				x, some := g.Input("x", v.precision, v.rows, shape[1]), randomWeights(rng, v.stored, 8, shape[1])
				if v.Quantization == graph.Int8 {
					some.Group = tensor.RotationGroup(shape[1])
				}
				for ; read < bytes; read += v.stored.Bytes(shape[0] * shape[1]) {
					src[fmt.Sprint(read)] = repeated(some, shape[0])
					g.Output(x.Linear(g.Scope().Weight(fmt.Sprint(read), shape[:]...), nil))
				}
				run(b, g, &nn.Weights{Source: src, Device: d, Quantization: v.Quantization}, read, func(v *graph.Value) tensor.Tensor {
					return tensortest.Random(rng, 1, v.DType, v.Shape...)
				})
			})
		}
	}
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		for _, heads := range []int{16, 32} {
			b.Run(fmt.Sprintf("attention/heads=%d,%v", heads, precision), func(b *testing.B) {
				g, read := graph.New("attention", precision), 0
				cache := func() *graph.Value { return g.Input("cache", precision, 2048, 8, 128) }
				for q := g.Input("q", precision, 1, heads, 128); read < bytes; read += 2 * precision.Bytes(2048*8*128) {
					g.Output(q.Attention(cache(), cache(), nil, 0.09))
				}
				run(b, g, &nn.Weights{Device: d}, read, func(v *graph.Value) tensor.Tensor {
					return repeated(tensortest.Random(rng, 1, v.DType, 1, v.Shape[1], v.Shape[2]), v.Shape[0])
				})
			})
		}
	}
}

func randomWeights(rng *rand.Rand, stored tensor.DType, shape ...int) tensor.Tensor {
	if stored.Quantized() {
		return tensortest.Quantized(rng, stored, shape[0], shape[1])
	}
	return tensortest.Random(rng, 1, stored, shape...)
}

func (bench benchmark) run(b *testing.B, d *cpu.Device, stored tensor.DType, q graph.Quantization) {
	g, rng, src := graph.New(bench.name, d.Precision()), rand.New(rand.NewPCG(1, 2)), weights.Memory{}
	g.Output(bench.build(g))
	g.Quantizable = true
	for _, p := range g.Params {
		src[p.Name] = randomWeights(rng, stored, p.Shape...)
	}
	s := nn.NewSession(&nn.Weights{Source: src, Device: d, Quantization: q})
	defer s.Close()
	m, in, out := s.Compile(b.Context(), g), s.Zeros(g.Inputs...), s.Zeros(g.Outputs...)
	for _, a := range in {
		s.Write(a, tensortest.Random(rng, 1, a.DType, a.Shape...))
	}
	s.Run(b.Context(), m, "", out, in...) // touches the memory

	// The peak is taken between runs, since a shared machine's changes from one second to the next.
	var peaks float64
	for b.Loop() {
		s.Run(b.Context(), m, "", out, in...)
		b.StopTimer()
		peaks += d.Peak(b.Context(), q != graph.Unquantized)
		b.StartTimer()
	}
	if s.Err() != nil {
		b.Fatal(s.Err())
	}
	if rate := bench.flops * float64(b.N) / b.Elapsed().Seconds(); rate > 0 && peaks > 0 {
		b.ReportMetric(rate/1e9, "GFLOP/s")
		b.ReportMetric(100*rate*float64(b.N)/peaks, "%peak")
	}
}
