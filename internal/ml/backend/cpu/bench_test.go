package cpu_test

import (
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

func (bench benchmark) run(b *testing.B, d *cpu.Device, stored tensor.DType, q graph.Quantization) {
	g, rng, src := graph.New(bench.name, d.Precision()), rand.New(rand.NewPCG(1, 2)), weights.Memory{}
	g.Output(bench.build(g))
	g.Quantizable = true
	for _, p := range g.Params {
		if stored.Quantized() {
			src[p.Name] = tensortest.Quantized(rng, stored, p.Shape[0], p.Shape[1])
		} else {
			src[p.Name] = tensortest.Random(rng, 1, stored, p.Shape...)
		}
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
