package nn_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/cache"
)

const fixtures = "../../model/weights/testdata/"

func layer(precision tensor.DType, rows, in, out int) *graph.Graph {
	g := graph.New("layer", precision)
	g.Quantizable = true
	g.Output(nn.NewLinearWithBias(g.Scope(), in, out).ForwardF32(g.Input("x", tensor.F32, rows, in)))
	return g
}

// apply runs the layer that w has on x.
func apply(t *testing.T, w *nn.Weights, x tensor.Tensor) tensor.Tensor {
	t.Helper()
	info, _ := w.Source.Info("bias")
	s := nn.NewSession(w)
	defer s.Close()
	y, err := s.Download(s.Call(t.Context(), s.Compile(t.Context(), layer(w.Precision, x.Shape[0], x.Shape[1], info.Shape[0])), "", s.Upload(x))[0])
	if err != nil {
		t.Fatal(err)
	}
	return y
}

func TestInt8IsComfyUIs(t *testing.T) {
	load := func(name string) tensor.Tensor { return nntest.Load(t, fixtures+"int8-linear.safetensors", name) }
	for name, weight := range map[string]tensor.Tensor{"rounded here": load("weight"), "rounded there": nntest.Load(t, fixtures+"int8.safetensors", "net.tensor.weight")} {
		w := &nn.Weights{Source: weights.Memory{"weight": weight, "bias": load("bias")}, Device: ref.Device{}, Quantization: graph.Int8}
		tensortest.Close(t, name, apply(t, w, load("x")), load("y"), 1e-6)
	}
}

func randomLayer(in, out int) (weights.Memory, tensor.Tensor) {
	rng := rand.New(rand.NewPCG(1, 2))
	return weights.Memory{"weight": tensortest.Random(rng, 1, tensor.BF16, out, in), "bias": tensor.New(tensor.F32, out)}, tensortest.Random(rng, 1, tensor.F32, 3, in)
}

// This update is too small for bf16 in most weights, and still changes some levels.
func TestALoRAIsMergedBeforeTheRounding(t *testing.T) {
	base, x := randomLayer(256, 32)
	diff := tensortest.Random(rand.New(rand.NewPCG(3, 4)), 1e-3, tensor.F32, 32, 256)
	merged, err := weights.Merge(base, weights.Memory{"diff": diff}, map[string]weights.Update{"weight": {Factor: weights.Factor{Whole: "diff"}, Scale: 1}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	sum, _ := merged.Tensor("weight")
	result := func(src weights.Source) tensor.Tensor {
		return apply(t, &nn.Weights{Source: src, Device: ref.Device{}, Precision: tensor.BF16, Quantization: graph.Int8}, x)
	}
	tensortest.Close(t, "y", result(merged), result(weights.Memory{"weight": sum, "bias": base["bias"]}), 0)
}

func TestACardHoldsWhatWasPlanned(t *testing.T) {
	src, x := randomLayer(512, 64)
	card := &optest.Card{Capacity: 1 << 20}
	w := &nn.Weights{Source: src, Device: card, Precision: tensor.BF16}
	check := func(q graph.Quantization, bitsEach float64) {
		t.Helper()
		w.Quantization = q
		apply(t, w, x)
		planned, least := w.Bytes("", layer(tensor.BF16, 1, 512, 64)), int64(512*64*bitsEach/8)
		if card.Used < least || card.Used > planned || planned > least+8*64 {
			t.Errorf("at %v bits, the card holds %d bytes, and %d were planned", bitsEach, card.Used, planned)
		}
	}
	check(graph.Unquantized, 16)
	check(graph.Int8, 8) // the last job's weights make way
	src["weight"] = tensortest.Quantized(rand.New(rand.NewPCG(1, 2)), tensor.Q4_K, 64, 512)
	check(graph.Unquantized, 4.5)
}

// watched counts the reads of a weight, and may claim to have been overwritten.
type watched struct {
	weights.Memory
	reads int
	fault error
}

func (w *watched) Tensor(name string) (tensor.Tensor, error) {
	if name == "weight" {
		w.reads++
	}
	return w.Memory.Tensor(name)
}

func (w *watched) Check() error { return w.fault }

func TestRoundedWeightsAreCached(t *testing.T) {
	memory, x := randomLayer(256, 8)
	src, folder := &watched{Memory: memory}, cache.Folder{Path: t.TempDir(), Limit: 1 << 20}
	open := func(network string) *nn.Weights {
		return &nn.Weights{Source: src, Device: ref.Device{}, Quantization: graph.Int8, Cache: &nn.Int8Cache{Folder: folder, Network: network}}
	}
	entries := func() []string {
		list, _ := filepath.Glob(folder.Path + "/*")
		return list
	}
	want := apply(t, &nn.Weights{Source: memory, Device: ref.Device{}, Quantization: graph.Int8}, x)
	run := func(what, network string, reads int) {
		t.Helper()
		w := open(network)
		src.reads = 0
		tensortest.Close(t, what, apply(t, w, x), want, 0)
		if err := w.Release(); err != nil || src.reads != reads {
			t.Errorf("%s read the weight %d times, want %d (%v)", what, src.reads, reads, err)
		}
	}

	src.fault = errors.New("overwritten")
	s := nn.NewSession(open("a"))
	s.Call(t.Context(), s.Compile(t.Context(), layer(tensor.F32, 3, 256, 8)), "", s.Upload(x))
	if !errors.Is(s.Err(), src.fault) || s.Close() != nil || entries() != nil {
		t.Fatalf("an overwritten checkpoint gave %v, and left %q", s.Err(), entries())
	}
	src.fault = nil

	run("the first run", "a", 1)
	if entries() == nil {
		t.Skip("the disk is too full for the cache")
	}
	run("the second", "a", 0)
	data, _ := os.ReadFile(entries()[0])
	data[100] ^= 1
	for _, spoilt := range [][]byte{data, data[:100], nil} {
		if err := os.WriteFile(entries()[0], spoilt, 0o666); err != nil {
			t.Fatal(err)
		}
		run("one after damage", "a", 1)
		run("the next", "a", 0)
	}

	w := open("a")
	apply(t, w, x)
	if err := os.Truncate(entries()[0], 0); err != nil {
		t.Fatal(err)
	}
	s = nn.NewSession(w)
	if _, err := s.Download(s.Call(t.Context(), s.Compile(t.Context(), layer(tensor.F32, 3, 256, 8)), "", s.Upload(x))[0]); err == nil || s.Close() != nil {
		t.Error("an entry that vanished while in use went unnoticed")
	}
	tensortest.Close(t, "the job after that", apply(t, w, x), want, 0)

	folder.Limit = int64(len(data))
	if run("another network", "b", 1); len(entries()) != 1 {
		t.Errorf("the cache is over its limit: %q", entries())
	}
	folder.Path = filepath.Join(entries()[0], "not a folder")
	run("one with no cache", "a", 1)
}

func TestTheCacheStopsWritingAfterAFailure(t *testing.T) {
	src, x := randomLayer(256, 8)
	c := &nn.Int8Cache{Folder: cache.Folder{Path: t.TempDir(), Limit: 1 << 20}}
	run := func(network string) (y tensor.Tensor, entries []string) {
		c.Network = network
		w := &nn.Weights{Source: src, Device: ref.Device{}, Quantization: graph.Int8, Cache: c}
		y = apply(t, w, x)
		entries, err := filepath.Glob(c.Folder.Path + "/*")
		if err := errors.Join(err, w.Release()); err != nil {
			t.Fatal(err)
		}
		return y, entries
	}
	want, entries := run("a")
	if entries == nil {
		t.Skip("the disk is too full for the cache")
	}
	if err := errors.Join(os.Remove(entries[0]), os.MkdirAll(filepath.Join(entries[0], "in the way"), 0o777)); err != nil {
		t.Fatal(err)
	}
	for _, network := range []string{"a", "b"} {
		y, entries := run(network)
		tensortest.Close(t, network, y, want, 0)
		if len(entries) != 1 {
			t.Errorf("after network %s, the cache holds %q", network, entries)
		}
	}
}
