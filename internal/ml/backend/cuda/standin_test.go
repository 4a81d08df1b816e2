//go:build cuda

package cuda

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/dit"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/usage"
)

// The tests in this file steer the stand-in: see standin/standin.h.

func needStandIn(t *testing.T) {
	if !standingIn() {
		t.Skip("this needs the stand-in; run make test-cuda")
	}
}

// record returns the calls that do makes, and the most memory in use at any of them.
func record(t *testing.T, do func()) (calls map[string]int, peak int64) {
	path := filepath.Join(t.TempDir(), "log")
	t.Setenv("STANDIN_LOG", path)
	do()
	os.Unsetenv("STANDIN_LOG")
	calls = map[string]int{}
	for words := range slices.Chunk(strings.Fields(string(must(os.ReadFile(path)))), 2) {
		calls[strings.TrimSuffix(words[0], "_v2")]++
		peak = max(peak, must(strconv.ParseInt(words[1], 10, 64)))
	}
	return calls, peak
}

func TestKernelsCompile(t *testing.T) {
	if err := nvidia.Libraries()[0].Err; err != nil {
		t.Fatal(err)
	}
	kernels := strings.Split(source, "\nKERNEL(")[1:]
	capabilities := []int{75, 90}
	if strings.HasPrefix(nvidia.CompilerVersion(), "13.") {
		capabilities = append(capabilities, 120)
	}
	for _, capability := range capabilities {
		for _, width := range []int{1, wide} {
			t.Run(fmt.Sprint("sm_", capability, "/", width), func(t *testing.T) {
				t.Parallel()
				code := must(cubin(capability, width, cache.Folder{}))
				for _, kernel := range kernels {
					if name, _, _ := strings.Cut(kernel, ")"); !bytes.Contains(code, fmt.Appendf(nil, ".text.%s_%d\x00", name, width)) {
						t.Errorf("%s is missing", name)
					}
				}
			})
		}
	}
}

func TestKernelsAreCached(t *testing.T) {
	needStandIn(t)
	folder := cache.Folder{Path: t.TempDir(), Limit: 1 << 30}
	if err := nvidia.Libraries()[0].Err; err != nil {
		t.Fatal(err)
	}
	code := must(cubin(86, 1, folder))
	entry := must(filepath.Glob(folder.Path + "/*"))[0]
	before := must(os.Stat(entry))
	if again := must(cubin(86, 1, folder)); !bytes.Equal(again, code) || !os.SameFile(before, must(os.Stat(entry))) {
		t.Error("the kernels were compiled twice")
	}
	if bytes.Equal(must(cubin(90, 1, folder)), code) {
		t.Error("one GPU was given another's kernels")
	}
}

func TestAttentionIsPlannedOnceForAllProcesses(t *testing.T) {
	needStandIn(t)
	folder := cache.Folder{Path: t.TempDir(), Limit: 1 << 30}
	start := func() (planned int) {
		calls, _ := record(t, func() {
			if err := probe.Compare(t.Context(), open(t, Options{Plans: folder}), ref.Device{}, tensor.BF16); err != nil {
				t.Error(err)
			}
		})
		return calls["attention"]
	}
	first, second := start(), start()
	t.Setenv("STANDIN_FAIL", "restore")
	if refused := start(); first == 0 || second != 0 || refused != first {
		t.Errorf("cuDNN's heuristics were asked %d times, then %d, and %d when it refused the stored plans", first, second, refused)
	}
}

func TestFailuresNameTheOperatorAndTheCall(t *testing.T) {
	needStandIn(t)
	for call, want := range map[string]string{
		"cublasLtMatmulAlgoGetHeuristic": "Linear bf16[24, 48]: cublasLtMatmulAlgoGetHeuristic: CUBLAS_STATUS_INVALID_VALUE",
		"cublasLtMatmul":                 "Linear bf16[24, 48]: cublasLtMatmul: CUBLAS_STATUS_INVALID_VALUE",
		"cuLaunchKernel":                 "Cast bf16[40, 68]: cuLaunchKernel of map_8: ",
		"cudnnBackendExecute":            "Attention bf16[136, 2, 128]: cudnnBackendExecute: CUDNN_STATUS_BAD_PARAM",
		"cudnnBackendFinalize":           "Attention bf16[136, 2, 128]: cudnnBackendFinalize of the tensor: CUDNN_STATUS_BAD_PARAM",
		"cuMemcpyHtoDAsync":              "cuMemcpyHtoDAsync: ",
	} {
		t.Run(call, func(t *testing.T) {
			d := open(t, Options{})
			free := must(d.Available())
			t.Setenv("STANDIN_FAIL", call)
			if err := probe.Compare(t.Context(), d, ref.Device{}, tensor.BF16); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
			if lost := free - must(d.Available()); lost != 0 {
				t.Errorf("%d bytes were not freed", lost)
			}
		})
	}
}

func TestAFaultLosesTheGPU(t *testing.T) {
	needStandIn(t)
	d := open(t, Options{})
	t.Setenv("STANDIN_FAIL", "cuStreamSynchronize")
	first := probe.Compare(t.Context(), d, ref.Device{}, tensor.BF16)
	t.Setenv("STANDIN_FAIL", "")
	_, later := d.Alloc(1)
	if !errors.Is(first, backend.ErrLost) || !errors.Is(later, backend.ErrLost) || !strings.Contains(first.Error(), "COSMOS_CUDA_DEBUG=trace") {
		t.Errorf("got %v, and then %v", first, later)
	}
}

func TestAWrongEngineGivesWayToTheNext(t *testing.T) {
	needStandIn(t)
	for operation, want := range map[string]string{
		"convolution": `^cuDNN's convolution \(engine 1\) cannot run Conv3D .* off by .*; using cuDNN's convolution \(engine 2\)`,
		"attention":   `^cuDNN's attention \(engine 1\) cannot run Attention .* off by .*; using cuDNN's attention \(engine 2\)`,
	} {
		t.Setenv("STANDIN_FAULT", operation+":engine:0")
		var warnings []string
		net := underNet(open(t, Options{}), safety.Options{Warn: func(message string) { warnings = append(warnings, message) }})
		err := probe.Compare(t.Context(), net, ref.Device{}, tensor.BF16)
		if err != nil || len(warnings) != 1 || !regexp.MustCompile(want).MatchString(warnings[0]) {
			t.Errorf("got %v and %q", err, warnings)
		}
	}
}

// The stand-in faults, as cuBLAS may, if a batch's matrices overlap on an RTX 50.
func TestNoBatchOverlapsOnComputeCapability12(t *testing.T) {
	needStandIn(t)
	d := open(t, Options{})
	d.gpu.Capability = 120 // only now, since CUDA 12.6 cannot compile for it
	t.Setenv("STANDIN_CAPABILITY", "120")
	if err := probe.Compare(t.Context(), d, ref.Device{}, tensor.BF16); err != nil {
		t.Error(err)
	}
}

func TestAvailableMemory(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_MIB", "700")
	usual := must(open(t, Options{}).Available())
	if got := must(open(t, Options{Reserve: reserve + 100<<20}).Available()); got > usual-100<<20 {
		t.Errorf("a larger reserve leaves %d bytes of %d", got, usual)
	}
	t.Setenv("STANDIN_INTEGRATED", "1")
	if got := must(open(t, Options{}).Available()); got < usual {
		t.Errorf("a GPU that shares the host's memory has %d bytes, and any other %d", got, usual)
	}
}

// A scheduler gives a job some 30 s to end, and a clip's pass on a small card takes longer.
func TestACancelledPassLeavesTwoRunsAtMost(t *testing.T) {
	needStandIn(t)
	g := graph.New("double", tensor.F32)
	x := g.Input("x", tensor.F32, 8)
	g.Output(x.Add(x))
	for _, replay := range []bool{false, true} {
		d := open(t, Options{Replay: replay})
		ctx, cancel := context.WithCancel(t.Context())
		program, in, out := must(d.Compile(ctx, g)), must(d.Alloc(32)), must(d.Alloc(32))
		run := func() error { return program.Run(ctx, []backend.Buffer{in}, []backend.Buffer{out}, in.Slice(0, 0)) }
		before, _ := record(t, func() {
			for range 28 {
				must(0, run())
			}
		})
		cancel()
		after, _ := record(t, func() {
			if err := run(); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			must(0, errors.Join(program.Close(), in.Close(), out.Close()))
		})
		if before["kernel"] != 26 || after["kernel"] != 2 {
			t.Errorf("%d runs ended before the cancellation and %d after it, want 26 and 2", before["kernel"], after["kernel"])
		}
	}
}

func TestRefusedGPUs(t *testing.T) {
	needStandIn(t)
	if _, err := Open(Options{Ordinal: 2}); !usage.Is(err) || !strings.Contains(err.Error(), "there is no GPU 2") {
		t.Errorf("got %v", err)
	}
	t.Setenv("STANDIN_CAPABILITY", "70")
	if _, err := Open(Options{}); !usage.Is(err) || !strings.Contains(err.Error(), "Turing") {
		t.Errorf("got %v", err)
	}
	t.Setenv("STANDIN_CAPABILITY", "990")
	if _, err := Open(Options{}); !usage.Is(err) || !strings.Contains(err.Error(), "too old for this GPU") || !strings.Contains(err.Error(), "make gpu-libs") {
		t.Errorf("got %v", err)
	}
}

func TestAPassMatchesDiffusersAndDrainsTheGPUOnlyForItsResult(t *testing.T) {
	needStandIn(t)
	setup := nntest.Setup{Root: "../../../../testdata/models", Device: open(t, Options{}), Precision: tensor.F32}
	config, weights := nntest.Open(t, setup, "txt2img/transformer", dit.ParseConfig)
	defer func() { must(0, weights.Release()) }()
	x, times := setup.Value(t, "txt2img.x"), []float64{float64(setup.Value(t, "txt2img.times").Floats()[0])}
	session := dit.Transformer{Config: config, Weights: weights}.Open(t.Context(), dit.Clip{Frames: 1, Height: x.Shape[1], Width: x.Shape[2]})
	defer session.Close()
	text, out := session.Text(t.Context(), setup.Value(t, "txt2img.text").Floats(), 512), tensor.New(tensor.F32, x.Shape...)
	pass := func() {
		session.SetInput(x.Floats(), times)
		if err := session.Forward(t.Context(), out.Floats(), text, func() {}); err != nil {
			t.Fatal(err)
		}
	}
	pass()
	calls, _ := record(t, pass)
	tensortest.Close(t, "output", out, setup.Value(t, "txt2img.out"), 1e-5)
	// Each of the two inputs asks after its pinned memory, which has long been free. Each graph waits for the one before the last.
	for call, want := range map[string]int{"cuStreamSynchronize": 1, "cuEventSynchronize": 2 + config.Layers + 2, "cuMemAlloc": 0, "cuMemFree": 0, "cublasLtMatmulAlgoGetHeuristic": 0} {
		if calls[call] != want {
			t.Errorf("%d calls of %s, want %d", calls[call], call, want)
		}
	}
}
