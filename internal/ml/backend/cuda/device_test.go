//go:build cuda

package cuda

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/weights"
	"cosmos/internal/sys/cache"
)

// The tests in this file hold for a GPU as for the stand-in, and read no file: scripts/gpu-check.sh runs them.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func withKernelCache(opt Options) Options {
	if root := os.Getenv("COSMOS_CACHE_DIR"); root != "" {
		opt.Cache = cache.Folder{Path: filepath.Join(root, "kernels"), Limit: 64 << 20}
	}
	return opt
}

func open(t *testing.T, opt Options) *Device {
	t.Helper()
	d, err := Open(withKernelCache(opt))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func standingIn() bool {
	gpus, _ := nvidia.GPUs()
	return len(gpus) > 0 && strings.HasPrefix(gpus[0].Name, "Stand-in")
}

// solve runs a graph that has no weights.
func solve(t *testing.T, d backend.Device, g *graph.Graph, inputs ...tensor.Tensor) (tensor.Tensor, error) {
	s := nn.NewSession(&nn.Weights{Source: weights.Memory{}, Device: d})
	defer s.Close()
	var in []nn.Array
	for _, x := range inputs {
		in = append(in, s.Upload(x))
	}
	return s.Download(s.Call(t.Context(), s.Compile(t.Context(), g), "", in...)[0])
}

func TestOperatorsOnAnyGPU(t *testing.T) {
	// The second device has tiles so small that the suite's attention takes several, of heads and of queries.
	tiled := open(t, Options{})
	tiled.mostScores = 1500
	optest.Run(t, open(t, Options{}), tiled)
}

func TestInt8OnAnyGPU(t *testing.T) {
	tiled := open(t, Options{})
	tiled.mostScores = 1500
	net := underNet(open(t, Options{}), safety.Options{Warn: func(message string) { t.Error(message) }}) // which compares bits
	optest.RunInt8(t, net, tiled, steppedDown{tiled, func(list []method) int { return len(list) - 1 }})
}

func TestQuantizedWeightsOnAnyGPU(t *testing.T) {
	d := open(t, Options{})
	optest.RunQuantized(t, underNet(d, safety.Options{Warn: func(message string) { t.Error(message) }}))
	if d.quantized != 0 || d.workspace.bytes != 0 {
		t.Errorf("%d buffers and a workspace of %d bytes are left", d.quantized, d.workspace.bytes)
	}
}

// steppedDown is a device that takes, for each node, the method that pick finds in its list.
type steppedDown struct {
	*Device
	pick func(methods []method) int
}

func (d steppedDown) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	methods := map[*graph.Value]int{}
	for _, node := range g.Nodes {
		methods[node] = max(d.pick(methodsOf(node)), 0)
	}
	return d.CompileWith(ctx, g, methods)
}

func TestPlainerMethodsOnAnyGPU(t *testing.T) {
	d := open(t, Options{})
	d.mostScores = 6000 // so that a convolution is unfolded in several parts
	withoutCuDNN := func(list []method) int { return len(list) - 2 }
	optest.Run(t, steppedDown{d, withoutCuDNN}, steppedDown{d, func(list []method) int { return len(list) - 1 }})
	gathering := func(list []method) int { return slices.Index(list, method{kernel: cuDNNAttention}) }
	must(0, probe.Compare(t.Context(), steppedDown{d, gathering}, ref.Device{}, tensor.BF16))
}

// underNet returns a device that keeps no verdicts.
func underNet(d *Device, opt safety.Options) *safety.Net {
	return must(safety.New(d, safety.NewLog("", d), opt))
}

func TestNothingStepsDownOnAnyGPU(t *testing.T) {
	net := underNet(open(t, Options{}), safety.Options{Warn: func(message string) { t.Error(message) }})
	for _, precision := range []tensor.DType{tensor.F32, tensor.BF16} {
		if err := probe.Compare(t.Context(), net, ref.Device{}, precision); err != nil {
			t.Error(err)
		}
	}
}

func TestResultsRepeatOnAnyGPU(t *testing.T) {
	optest.Identical(t, open(t, Options{}), open(t, Options{}))
}

// A graph's first run is direct, its second is recorded, and later ones are replayed. Each has new values.
func TestReplayOnAnyGPU(t *testing.T) {
	direct, replaying := open(t, Options{}), open(t, Options{Replay: true})
	for _, p := range probe.All {
		g := graph.New(p.Name, tensor.BF16)
		g.Output(p.Build(probe.Operands{Graph: g}))
		runs := func(d *Device) (results []tensor.Tensor) {
			rng, src := rand.New(rand.NewPCG(1, 2)), weights.Memory{}
			for _, param := range g.Params {
				names, shape := param.Tensors()
				for _, name := range names {
					src[name] = tensortest.Random(rng, 1, param.DType, shape...)
				}
			}
			w := &nn.Weights{Source: src, Device: d}
			s := nn.NewSession(w)
			m, in, outs := s.Compile(t.Context(), g), s.Zeros(g.Inputs...), s.Zeros(g.Outputs[0], g.Outputs[0])
			for _, i := range []int{0, 0, 1, 0} { // the other array must not get the first one's recording
				for _, x := range in {
					s.Write(x, tensortest.Random(rng, 1, x.DType, x.Shape...))
				}
				s.Run(t.Context(), m, "", outs[i:i+1], in...)
				results = append(results, must(s.Download(outs[i])))
			}
			return must(results, errors.Join(s.Close(), w.Release()))
		}
		want := runs(direct)
		for i, got := range runs(replaying) {
			tensortest.Close(t, p.Name, got, want[i], 0)
		}
	}
}

// These take more than all the pinned memory, which must not be filled again while it is being copied.
func TestLongTransfersOnAnyGPU(t *testing.T) {
	d, stored := open(t, Options{}), tensor.New(tensor.BF16, 3, 7<<20+1)
	must(rand.NewChaCha8([32]byte{}).Read(stored.Data))
	want := stored.To(tensor.F32).Data
	got := make([]byte, len(want))

	loaded := must(d.Load(tensor.F32, stored))
	defer loaded.Close()
	if err := loaded.Read(got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a weight came back changed (%v)", err)
	}

	written, src := must(d.Alloc(int64(len(want))+256)), slices.Clone(want)
	defer written.Close()
	err := written.Slice(256, int64(len(src))).Write(src)
	clear(src)
	if err = errors.Join(err, written.Read(got)); err != nil || !bytes.Equal(got, slices.Concat(make([]byte, 256), want)[:len(got)]) {
		t.Errorf("an array came back changed (%v)", err)
	}
}

// The last line of a picture that is enlarged 16 times lies past 2^31 elements. The stand-in is too slow for that.
func TestFarIndicesOnAnyGPU(t *testing.T) {
	d, lines, width := open(t, Options{}), 1025, 256
	if standingIn() {
		lines, width = 3, 2
	} else if must(d.Available()) < 10<<30 {
		t.Skip("this takes 10 GiB")
	}
	rng := rand.New(rand.NewPCG(1, 2))
	picture, gain := tensortest.Random(rng, 1, tensor.BF16, 1, lines, width, 32), tensortest.Random(rng, 1, tensor.F32, 32)
	lastLine := func(picture tensor.Tensor) tensor.Tensor {
		g := graph.New("far", tensor.BF16)
		x := g.Input("x", tensor.BF16, picture.Shape...).Upsample2x().Upsample2x().Upsample2x().Upsample2x()
		x = x.RMSNorm(g.Input("gain", tensor.F32, 32), 1e-6).Activate(graph.SiLU).Activate(graph.GELU)
		g.Output(x.Slice(1, x.Shape[1]-1, x.Shape[1]))
		return must(solve(t, d, g, picture, gain))
	}
	near := tensor.Tensor{DType: tensor.BF16, Shape: tensor.Shape{1, 1, width, 32}, Data: picture.Data[2*(lines-1)*width*32:]}
	tensortest.Close(t, "the last line", lastLine(picture), lastLine(near), 0)
}

func TestOutOfMemoryOnAnyGPU(t *testing.T) {
	d := open(t, Options{})
	if _, err := d.Alloc(1 << 40); err == nil || !strings.Contains(err.Error(), "out of memory: 1048576 MiB more are needed") {
		t.Errorf("got %v", err)
	}
	if err := must(d.Alloc(1)).Close(); err != nil {
		t.Errorf("afterwards: %v", err)
	}
}
