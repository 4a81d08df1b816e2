//go:build cgo

package ggml

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/family/anima/animatest"
	"cosmos/internal/model/family/cosmos3/mot/mottest"
	"cosmos/internal/vae/vaetest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// open returns the first device of the backend that COSMOS_GGML_BACKEND names.
func open(t testing.TB) *Device {
	t.Helper()
	name := os.Getenv("COSMOS_GGML_BACKEND")
	if name == "" {
		t.Skip("needs ggml; run `make test-ggml`")
	}
	d, err := Open(Options{Backend: name})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

// withMethod is a device that takes a method wherever an operator has it.
type withMethod struct {
	*Device
	method safety.Method
}

func (d withMethod) Name() string { return d.method.String() }

func (d withMethod) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	methods := map[*graph.Value]int{}
	for _, node := range g.Nodes {
		methods[node] = max(slices.Index(d.Methods(node), d.method), 0)
	}
	return d.CompileWith(ctx, g, methods)
}

func TestOperators(t *testing.T) {
	d := open(t)
	optest.Run(t, d)
	if d.used != 0 {
		t.Errorf("%d bytes were not freed", d.used)
	}
}

func TestQuantizedWeights(t *testing.T) { optest.RunQuantized(t, open(t)) }

func TestWan22(t *testing.T) { vaetest.CheckWan22(t, open(t)) }

func TestAnima(t *testing.T) { animatest.Check(t, open(t)) }

func TestCosmos3(t *testing.T) { mottest.CheckDevice(t, open(t)) }

func TestABufferMayExceedTheLargest(t *testing.T) {
	d := open(t)
	d.largest, d.tile = 1<<10, 1<<6
	g := graph.New("sum", tensor.F32)
	x := g.Input("x", tensor.F32, 100, 7)
	g.Update(x, x.Activate(graph.ReLU).Add(x.Activate(graph.ReLU)))
	program := must(d.Compile(t.Context(), g))
	whole, scratch := must(d.Alloc(4*1000)), must(d.Alloc(program.Scratch()))
	defer whole.Close()
	defer scratch.Close()

	got, want := make([]float32, 1000), make([]float32, 1000)
	for i := range got {
		got[i], want[i] = float32(i), float32(i)
		if 3 <= i && i < 703 {
			want[i] *= 2
		}
	}
	in := []backend.Buffer{whole.Slice(4*3, 4*700)} // which is not aligned
	if err := errors.Join(whole.Write(tensor.Bytes(got)), program.Run(t.Context(), in, nil, scratch), whole.Read(tensor.Bytes(got)), program.Close()); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(got, want) {
		t.Error(got)
	}
}

func TestMemoryIsAccountedFor(t *testing.T) {
	d := open(t)
	d.capacity = d.options.Reserve + 8<<20
	b := must(d.Alloc(3 << 20))
	if left := must(d.Available()); left != 5<<20 {
		t.Errorf("%d bytes are left", left)
	}
	if _, err := d.Alloc(d.capacity); !errors.Is(err, backend.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
	if b.Close(); must(d.Available()) != 8<<20 {
		t.Error("a failed allocation, or a closed one, is still counted")
	}
}

// The host's own needs come off its memory, and not off a smaller share that the driver allows.
func TestSharedMemoryIsCountedOnce(t *testing.T) {
	const gib = 1 << 30
	for _, c := range []struct {
		shared             bool
		driver, host, want int64
	}{
		{false, 12 * gib, 8 * gib, 12 * gib},
		{true, 16 * gib, 16 * gib, 16*gib - hostReserve},
		{true, 8 * gib, 16 * gib, 8 * gib},
		{true, 8 * gib, 0, 8 * gib},
	} {
		if got := (GPU{Shared: c.shared}).capacity(c.driver, c.host); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

// Metal's flash attention works in memory that follows its result.
func TestAResultGetsTheMemoryThatItsKernelAsksFor(t *testing.T) {
	const extra = 1 << 20
	d, g := open(t), graph.New("attention", tensor.BF16)
	x := g.Input("x", tensor.BF16, 64, 2, 32)
	g.Output(x.Attention(x, x, nil, 1))
	d.allocSize = func(t lib.Tensor) int64 { return d.gpu.AllocSize(t) + extra }
	p := must(d.Compile(t.Context(), g))
	o := opsNamed(p, "flash_attn_ext")[0]
	start, end := o.out.block.offset, o.out.block.offset+o.out.reach()+extra
	if slices.ContainsFunc(o.in, func(v view) bool { return start <= v.block.offset && v.block.offset < end }) || end > p.Scratch() {
		t.Errorf("the kernel's memory, from %d to %d of %d, is not its own", start, end, p.Scratch())
	}
	d.largest = extra
	if _, err := d.Compile(t.Context(), g); err == nil {
		t.Error("a result may exceed the largest buffer")
	}
}

func opsNamed(p backend.Program, name string) (ops []*op) {
	for _, plan := range p.(*program).plans {
		for _, o := range plan.ops {
			if o.name == name {
				ops = append(ops, o)
			}
		}
	}
	return ops
}

// wrongFlash is a device whose flash attention takes the keys for the values.
type wrongFlash struct{ *Device }

func (d wrongFlash) CompileWith(ctx context.Context, g *graph.Graph, methods map[*graph.Value]int) (backend.Program, error) {
	p := must(d.Device.CompileWith(ctx, g, methods))
	for _, o := range opsNamed(p, "flash_attn_ext") {
		o.in[2] = o.in[1]
	}
	return p, nil
}

func TestAWrongKernelStepsDown(t *testing.T) {
	d, g, rng := wrongFlash{open(t)}, graph.New("attention", tensor.BF16), rand.New(rand.NewPCG(1, 2))
	g.Output(operands{g}.x(16, 2, 32).Attention(operands{g}.x(70, 1, 32), operands{g}.x(70, 1, 32), nil, 0.18))
	var inputs []tensor.Tensor
	for _, v := range g.Inputs {
		inputs = append(inputs, normal{0, 1}.sample(rng, v))
	}
	var warnings string
	net := must(safety.New(d, safety.NewLog("", d), safety.Options{Warn: func(message string) { warnings += message }}))
	tensortest.Close(t, d.Name(), solve(t, net, g, nil, inputs...), solve(t, ref.Device{}, g, nil, inputs...), 4e-3)
	if !strings.Contains(warnings, "using "+tiled.String()) {
		t.Errorf("it said %q", warnings)
	}
}

// cancelledAfter is cancelled once it has been asked so many times.
type cancelledAfter struct {
	context.Context
	looks int
}

func (c *cancelledAfter) Err() error {
	if c.looks--; c.looks < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellingStopsWithinAnOperator(t *testing.T) {
	d := open(t)
	d.flops = 1 << 22
	g := graph.New("attention", tensor.BF16)
	x := g.Input("x", tensor.BF16, 1024, 1, 32)
	g.Output(x.Attention(x, x, nil, 1))
	p := must(d.Compile(t.Context(), g)).(*program)
	bench := safety.Bench{Device: d}
	defer bench.Close()
	if err := errors.Join(bench.Prepare(g, safety.Operands(g)), bench.Run(&cancelledAfter{t.Context(), 20}, p)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnAbandonedDeviceWaitsForNothing(t *testing.T) {
	d := open(t)
	d.turn <- struct{}{} // as if a kernel hung
	time.AfterFunc(time.Millisecond, func() { d.Abandon(errors.New("it hung")) })
	if _, err := d.Alloc(4); !errors.Is(err, backend.ErrLost) {
		t.Errorf("got %v", err)
	}
}
