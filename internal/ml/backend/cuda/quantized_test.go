//go:build cuda

package cuda

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
)

// twoLayers runs one program on the weights of layers a and b, three times each, and returns the last results.
func twoLayers(t *testing.T, d backend.Device, q graph.Quantization, a, b tensor.Tensor) (results []tensor.Tensor) {
	g := graph.New("layer", tensor.F32)
	g.Quantizable = true
	g.Output(g.Input("x", tensor.F32, 5, a.Shape[1]).Linear(g.Scope().Weight("weight", a.Shape...), nil))
	w := &nn.Weights{Source: weights.Memory{"a.weight": a, "b.weight": b}, Device: d, Quantization: q}
	s := nn.NewSession(w)
	m, out := s.Compile(t.Context(), g), s.Zeros(g.Outputs...)
	x := s.Upload(tensortest.Random(rand.New(rand.NewPCG(1, 2)), 1, tensor.F32, 5, a.Shape[1]))
	for range 3 {
		results = nil
		for _, layer := range []string{"a.", "b."} {
			s.Run(t.Context(), m, layer, out, x)
			results = append(results, must(s.Download(out[0])))
		}
	}
	return must(results, errors.Join(s.Close(), w.Release()))
}

func mixedLayers() (a, b tensor.Tensor) {
	rng := rand.New(rand.NewPCG(3, 4))
	return tensortest.Quantized(rng, tensor.Q4_K, 8, 512), tensortest.Quantized(rng, tensor.Q6_K, 8, 512)
}

func agreeWithRef(t *testing.T, d backend.Device, q graph.Quantization, tolerance float64) {
	t.Helper()
	a, b := mixedLayers()
	want := twoLayers(t, ref.Device{}, q, a, b)
	for i, got := range twoLayers(t, d, q, a, b) {
		tensortest.Close(t, d.Name(), got, want[i], tolerance)
	}
}

// Both layers are widened to the same address, so they share a recording.
func TestReplayWithQuantizedWeightsOnAnyGPU(t *testing.T) {
	agreeWithRef(t, open(t, Options{Replay: true}), graph.Unquantized, 2e-6)
}

func TestQuantizedKernelsStepDown(t *testing.T) {
	needStandIn(t)
	for fault, c := range map[string]struct {
		graph.Quantization
		tolerance float64
		warning   string
	}{
		"integers:wrong:0":     {graph.Int8, 0, `^cuBLASLt's integer product cannot run LinearInt8 .* the limit is 0; using cosmos's own kernel`},
		"integers:unplanned:0": {graph.Int8, 0, `^cuBLASLt's integer product cannot run LinearInt8 .*NOT_SUPPORTED`},
		"dequantize:wrong:0":   {graph.Unquantized, 2e-6, `^the kernel that reads quantized weights failed on Q4_K: .* are widened before`},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Setenv("STANDIN_FAULT", fault)
			d, folder := open(t, Options{}), t.TempDir()
			start := func(unchecked bool) (launches int) {
				var warnings []string
				warn := func(message string) { warnings = append(warnings, message) }
				net := must(safety.New(d, safety.NewLog(folder, d), safety.Options{Warn: warn, Unchecked: unchecked}))
				calls, _ := record(t, func() { agreeWithRef(t, net, c.Quantization, c.tolerance) })
				if len(warnings) != 1 || !regexp.MustCompile(c.warning).MatchString(warnings[0]) {
					t.Errorf("warned %q", warnings)
				}
				return calls["cuLaunchKernel"] + calls["cublasLtMatmul"]
			}
			if first, later, bare := start(false), start(false), start(true); first <= bare || later != bare {
				t.Errorf("the first run launched %d kernels and a later one %d, where the job takes %d", first, later, bare)
			}
		})
	}
}

func TestQuantizedWeightsTakeTheirOwnSize(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_IDLE", "1")
	d := open(t, Options{})
	for _, dtype := range []tensor.DType{tensor.F8E4M3, tensor.Q4_K} {
		layer, free := tensor.New(dtype, 4096, 8192), must(d.Available())
		loaded := must(d.Load(tensor.BF16, layer))
		if took, size := free-must(d.Available()), int64(len(layer.Data)); took < size || took > size+2<<20 {
			t.Errorf("%d bytes of %v took %d", size, dtype, took)
		}
		must(0, loaded.Close())
	}
}

func TestIdleWeightsMakeWayForTheWorkspace(t *testing.T) {
	needStandIn(t)
	var idle backend.Buffer
	d := open(t, Options{Evict: func() error { return idle.Close() }})
	t.Setenv("STANDIN_MIB", "430")
	idle = must(d.Alloc(must(d.Available())))
	agreeWithRef(t, d, graph.Unquantized, 2e-6)
	if must(d.Available()) == 0 {
		t.Error("nothing was evicted")
	}
}
