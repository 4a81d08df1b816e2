package dit

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

func sparseConfig(t testing.TB, keys string) Config {
	t.Helper()
	c, err := ParseConfig([]byte(`{"extra_pos_embed_type": null, "in_channels": 17, ` + keys + `}`))
	if err == nil {
		c, err = c.Sparse()
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func randomWeights(layout nn.Layout) weights.Memory {
	rng, src := rand.New(rand.NewPCG(1, 2)), weights.Memory{}
	for _, name := range slices.Sorted(maps.Keys(layout)) {
		shape := layout[name]
		src[name] = tensortest.Random(rng, 1/math.Sqrt(float64(shape[1:].Len())), tensor.BF16, shape...)
	}
	return src
}

func TestRescaledWindows(t *testing.T) {
	for _, c := range []struct {
		kind          kind
		rows, columns int
		want          string // length, size, stride and dilation
	}{
		{'A', 27, 48, "{27 2 1 7} {48 10 1 3}"},
		{'B', 27, 48, "{27 7 2 1} {48 10 1 3}"},
		{'C', 27, 48, "{27 7 2 1} {48 14 5 1}"},
		{'D', 27, 48, "{27 12 2 1} {48 24 5 1}"},
		{'E', 27, 48, "{27 17 2 1} {48 34 5 1}"},
		{'C', 80, 44, "{80 22 7 2} {44 13 4 1}"},
		{'A', 22, 40, "{22 2 1 6} {40 8 1 2}"}, // 5.5 and 2.5
		{'A', 1, 3, "{1 1 1 1} {3 2 1 1}"},
	} {
		if got := fmt.Sprint(rescale(windows[c.kind][0], c.rows), rescale(windows[c.kind][1], c.columns)); got != c.want {
			t.Errorf("%c at %dx%d: got %s, want %s", c.kind, c.rows, c.columns, got, c.want)
		}
	}
}

var defaultClip = Clip{Frames: 24, Height: 88, Width: 160}

func TestSparseShareOfTheArithmetic(t *testing.T) {
	for keys, want := range map[string]string{`"num_attention_heads": 16`: "29.0", `"num_attention_heads": 40, "num_layers": 36`: "42.1"} {
		transformer := Transformer{Config: sparseConfig(t, keys), Weights: &nn.Weights{}}
		sparse := transformer.Work(defaultClip, 512).FLOPs.Total()
		transformer.sparse = false
		if got := fmt.Sprintf("%.1f", 100*sparse/transformer.Work(defaultClip, 512).FLOPs.Total()); got != want {
			t.Errorf("%s: got %s%%, want %s%%", keys, got, want)
		}
	}
}

func TestOnlyTwoDepthsAreSparse(t *testing.T) {
	if _, err := (Config{Layers: 40}).Sparse(); err == nil || !strings.Contains(err.Error(), "this one has 40") {
		t.Errorf("got %v", err)
	}
}

// A recorder notes the blocks that it compiles, and those that it runs.
type recorder struct {
	backend.Device
	compiled, run string
}

func (r *recorder) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	program, err := r.Device.Compile(ctx, g)
	if !strings.HasPrefix(g.Name, "dit.block") {
		return program, err
	}
	k := cmp.Or(strings.TrimPrefix(g.Name[len("dit.block"):], "."), "-")
	r.compiled += k
	return recorded{program, func() { r.run += k }}, err
}

type recorded struct {
	backend.Program
	note func()
}

func (r recorded) Run(ctx context.Context, in, out []backend.Buffer, scratch backend.Buffer) error {
	r.note()
	return r.Program.Run(ctx, in, out, scratch)
}

func TestEachBlockRunsItsKind(t *testing.T) {
	const keys = `"num_attention_heads": 1, "attention_head_dim": 12, "text_embed_dim": 4, "adaln_lora_dim": 2, "num_layers": 36`
	config := sparseConfig(t, keys)
	device, _ := cpu.New(cpu.Options{})
	pass := func(c Config, frames int, share bool) ([]float32, *recorder) {
		r, clip := &recorder{Device: device}, Clip{Frames: frames, Height: 10, Width: 14, TimeStep: 1}
		session := Transformer{Config: c, Weights: &nn.Weights{Source: randomWeights(c.Layout()), Device: r}}.Open(t.Context(), clip)
		defer session.Close()
		if share {
			session.Share(t.Context())
		}
		x := tensortest.Random(rand.New(rand.NewPCG(3, 4)), 1, tensor.F32, frames, 10, 14, 16).Floats()
		session.SetInput(x, make([]float64, frames))
		if err := session.Forward(t.Context(), x, session.Text(t.Context(), []float32{1, 2, 3, 4}, 2), func() {}); err != nil {
			t.Fatal(err)
		}
		return x, r
	}

	sparse, r := pass(config, 2, false)
	if r.compiled != "-ABCDE" || r.run != kinds[36] {
		t.Errorf("compiled %s and ran %s", r.compiled, r.run)
	}
	if shared, _ := pass(config, 2, true); !slices.Equal(shared, sparse) {
		t.Error("sharing the first block changed the result")
	}
	if _, r := pass(config, 1, false); r.compiled != "-" {
		t.Errorf("a single frame compiled %s", r.compiled)
	}
	config.sparse = false
	if all, _ := pass(config, 2, false); slices.Equal(all, sparse) {
		t.Error("sparse attention gave the dense result")
	}
}

var benchFrames = flag.Int("frames", defaultClip.Frames, "the latent frames of BenchmarkSparseBlocks")

// BenchmarkSparseBlocks runs one 2B block of each kind on the default clip, and reports each one's speed
// over the dense block's. The pass weights them by their numbers. Its bound is what the arithmetic allows.
func BenchmarkSparseBlocks(b *testing.B) {
	device, _ := cpu.New(cpu.Options{})
	clip := defaultClip
	clip.Frames = *benchFrames
	build := sparseConfig(b, `"num_attention_heads": 16`).newBuilder(device.Precision(), clip)
	first, layout := build.block(dense, 512, false), nn.Layout{}
	layout.Add("", first)
	s := nn.NewSession(&nn.Weights{Source: randomWeights(layout), Device: device})
	defer s.Close()
	rng, in := rand.New(rand.NewPCG(3, 4)), s.Zeros(first.Inputs...)
	for _, a := range in {
		s.Write(a, tensortest.Random(rng, 1, a.DType, a.Shape...))
	}
	s.Run(b.Context(), s.Compile(b.Context(), build.block('A', 512, false)), "", nil, in...) // touches the memory

	seconds, work := map[kind]float64{}, map[kind]float64{}
	for b.Loop() {
		for _, k := range append(build.distinctKinds(), dense) {
			m := s.Compile(b.Context(), build.block(k, 512, false))
			start := time.Now()
			s.Run(b.Context(), m, "", nil, in...)
			seconds[k] += time.Since(start).Seconds()
			work[k] = m.Graph.FLOPs().Total()
		}
	}
	if s.Err() != nil {
		b.Fatal(s.Err())
	}
	var passSeconds, passWork float64
	for _, k := range build.kinds() {
		passSeconds, passWork = passSeconds+seconds[k], passWork+work[k]
		b.ReportMetric(seconds[dense]/seconds[k], "x-"+string(k))
	}
	b.ReportMetric(float64(build.Layers)*seconds[dense]/passSeconds, "x-pass")
	b.ReportMetric(float64(build.Layers)*work[dense]/passWork, "x-bound")
}
