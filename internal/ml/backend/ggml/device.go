//go:build cgo

// Package ggml runs graphs with ggml's kernels: on any GPU through Vulkan, and on Apple's through Metal.
//
// A graph is lowered to ggml's operators on tiles, each small enough for the driver's largest buffer and short enough
// to be interrupted. The tiles are ordered depth first and placed in the scratch memory here, so ggml allocates
// none of them, and nothing falls back to the host.
package ggml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// Options configure a Device.
type Options struct {
	Backend string // lib.Vulkan or lib.Metal, or lib.CPU to test and time the lowering
	Ordinal int
	Reserve int64 // bytes that are left free, if not the default
	// Host is the memory that the host can spare. A GPU that has none of its own takes no more than that.
	Host    int64
	Threads int // of lib.CPU
}

// A Device implements [safety.Device] and [safety.Queue].
type Device struct {
	options Options
	library *lib.Library
	gpu     GPU
	queue   lib.Backend
	limits

	capacity, used int64
	has3D          bool
	allocSize      func(lib.Tensor) int64 // the GPU's, unless a test replaces it

	turn chan struct{} // is full during a call of ggml's
	lost context.Context
	lose context.CancelCauseFunc
}

// A GPU is a device that one of ggml's backends offers.
type GPU struct {
	lib.Device
	// Software is whether it is a renderer that runs on the processor, such as Mesa's lavapipe.
	Software bool
	// Shared is whether its memory is the host's.
	Shared bool
}

var softwareRenderer = regexp.MustCompile(`(?i)llvmpipe|lavapipe|swiftshader|basic render|software`)

// GPUs lists those of a backend. An error may wrap [lib.ErrAbsent].
func GPUs(backend string) (gpus []GPU, err error) {
	library, err := lib.Load()
	if err != nil {
		return nil, err
	}
	devices, err := library.Devices(backend)
	for _, d := range devices {
		software := backend == lib.CPU || softwareRenderer.MatchString(d.Name)
		gpus = append(gpus, GPU{d, software, software || !d.Discrete || backend == lib.Metal})
	}
	return gpus, err
}

// ErrNoGPU is wrapped by the error for a backend that finds none.
var ErrNoGPU = errors.New("finds no GPU")

const (
	reserve     = 384 << 20  // for ggml's own buffers, which hold a few tiles
	hostReserve = 1152 << 20 // for the pipeline's arrays and the system, where a GPU shares their memory
)

// A slow GPU of each kind does so much arithmetic in about half a second. Drivers reset one that is busy for a few seconds.
const cardFLOPs, integratedFLOPs, softwareFLOPs = 1 << 39, 1 << 36, 1 << 31

// fewRows is the most that a GPU's backend multiplies as vectors.
const fewRows = 8

// Open returns a device, which the caller must close.
func Open(opt Options) (*Device, error) {
	gpus, err := GPUs(opt.Backend)
	switch {
	case err != nil:
		return nil, err
	case len(gpus) == 0:
		return nil, fmt.Errorf("ggml's %s backend %w", opt.Backend, ErrNoGPU)
	case opt.Ordinal >= len(gpus):
		return nil, fmt.Errorf("there is no GPU %d: the last is %s:%d", opt.Ordinal, opt.Backend, len(gpus)-1)
	}
	gpu := gpus[opt.Ordinal]
	opt.Reserve = cmp.Or(opt.Reserve, reserve)
	d := &Device{options: opt, gpu: gpu, allocSize: gpu.AllocSize, turn: make(chan struct{}, 1)}
	d.library, _ = lib.Load() // which has just succeeded
	if d.queue, err = d.gpu.Open(max(opt.Threads, 1)); err != nil {
		return nil, err
	}
	d.lost, d.lose = context.WithCancelCause(context.Background())
	free, _ := gpu.Memory()
	d.capacity = gpu.capacity(free, opt.Host)

	d.limits = limits{largest: 1 << 30, flops: cardFLOPs, vectors: fewRows}
	switch {
	case opt.Backend == lib.CPU:
		d.vectors = 0
	case gpu.Software:
		d.flops = softwareFLOPs
	case gpu.Shared:
		d.flops = integratedFLOPs
	}
	for d.largest > 1<<20 && (uint64(d.largest) > d.queue.LargestBuffer() || !d.accepts(func(b *builder) view { return b.filled(0, f32.elements(d.largest)) })) {
		d.largest /= 2
	}
	d.tile = min(f32.elements(d.largest)/2, 16<<20)
	if !d.accepts(func(b *builder) view { return b.multiply(b.alloc(bf16, 64, 64), b.alloc(f32, 64, 64)) }) {
		return nil, errors.Join(fmt.Errorf("ggml has no products in bf16 on the %s", d.gpu.Name), d.Close())
	}
	d.has3D = d.accepts(func(b *builder) view {
		c := convolution{lowering: &lowering{builder: *b}, Conv3D: graph.Conv3D{Stride: [3]int{1, 1, 1}}, method: direct3D, kernel: [3]int{1, 1, 1}, in: 8}
		return c.direct(b.alloc(f32, 1, 1, 8, 8), b.alloc(f32, 1, 1, 1, 8), 1)
	})
	return d, nil
}

// capacity returns what may be allocated, given what the driver has free and what the host can spare, if that is known.
func (g GPU) capacity(free, host int64) int64 {
	if g.Shared && host > 0 {
		return min(free, host-hostReserve)
	}
	return free
}

// accepts reports whether the driver has a kernel for the op that makes a view.
func (d *Device) accepts(build func(*builder) view) bool {
	return d.admit(build(&builder{limits: d.limits}).block.writers[0])
}

// admit reports whether the driver has a kernel for an op, and gives its result the memory that the kernel needs.
func (d *Device) admit(o *op) bool {
	c := d.library.NewContext(tensorsInAnOp)
	defer c.Close()
	t, result := o.describe(c, nil), o.out.block
	if !o.isCopy() {
		result.bytes = max(result.bytes, d.allocSize(t))
	}
	return d.gpu.Supports(t) && result.bytes <= d.largest
}

// do calls f while nothing else calls ggml, unless the device is lost.
func (d *Device) do(f func() error) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-d.lost.Done():
	}
	if cause := context.Cause(d.lost); cause != nil {
		return fmt.Errorf("%s: %w: %w", d.Name(), cause, backend.ErrLost)
	}
	return f()
}

// Close gives the GPU back. The device's buffers must have been closed.
func (d *Device) Close() error {
	return d.do(func() error {
		d.queue.Close()
		d.lose(errors.New("it is closed"))
		return nil
	})
}

// Shared reports whether the device's memory is the host's.
func (d *Device) Shared() bool { return d.gpu.Shared }

// Name implements [backend.Device].
func (d *Device) Name() string { return fmt.Sprintf("%s (%s)", d.options.Backend, d.gpu.Name) }

// Precision implements [backend.Device].
func (*Device) Precision() tensor.DType { return tensor.BF16 }

// FixedShapes implements [backend.Device]. The safety net checks each new shape.
func (*Device) FixedShapes() bool { return true }

// Available implements [backend.Card]. Some drivers always report their whole memory as free, so the device keeps account too.
func (d *Device) Available() (bytes int64, err error) {
	err = d.do(func() error {
		bytes = d.capacity - d.used
		if !d.gpu.Shared { // a driver may count the page cache as used
			free, _ := d.gpu.Memory()
			bytes = min(bytes, free)
		}
		return nil
	})
	return max(bytes-d.options.Reserve, 0), err
}

// Identity implements [safety.Queue].
func (d *Device) Identity() string {
	return fmt.Sprintf("%s, ggml %s (%s), lowering 2", d.Name(), d.library.Version, d.library.Commit)
}

// Wait implements [safety.Queue]. Every call waits for its own work.
func (d *Device) Wait() error { return d.do(func() error { return nil }) }

// Abandon implements [safety.Queue].
func (d *Device) Abandon(cause error) { d.lose(cause) }

var (
	flash    = safety.Method{Kernel: "ggml's flash attention"}
	direct3D = safety.Method{Kernel: "ggml's 3-D convolution"}
	direct2D = safety.Method{Kernel: "ggml's 2-D convolution"}
	gathered = safety.Method{Kernel: "ggml's matrix product", Variant: "of gathered pixels"}
	tiled    = safety.Method{Kernel: "ggml's matrix product", Variant: "and its softmax"}
	plain    = safety.Method{Kernel: "ggml's plain kernels"}
)

// Methods implements [safety.Device]. The fused kernels may compute in fp16, so a graph in float32 takes none of them.
func (d *Device) Methods(node *graph.Value) (methods []safety.Method) {
	switch node.Op.(type) {
	case graph.Attention, graph.NeighborhoodAttention:
		if node.DType == tensor.BF16 && d.hasFlash(node) {
			methods = append(methods, flash)
		}
		return append(methods, tiled)
	case graph.Conv3D:
		if node.DType == tensor.BF16 && d.has3D {
			methods = append(methods, direct3D)
		}
		if node.DType == tensor.BF16 {
			methods = append(methods, direct2D)
		}
		return append(methods, gathered)
	}
	return []safety.Method{plain}
}

// hasFlash reports whether flash attention suits a node. A bias would be rounded to fp16, a causal mask would let later
// keys change the scaling of earlier ones, and a few queries do not repay that scaling. Wide heads may not fit a workgroup.
func (d *Device) hasFlash(node *graph.Value) bool {
	const widest = 256
	queries, dim := node.Shape[0], node.Shape[2]
	op, _ := node.Op.(graph.Attention)
	if op.Mask == graph.Causal || op.Mask == graph.Unmasked && len(node.Args) > 3 || queries <= fewRows || dim%8 != 0 || dim > widest {
		return false
	}
	return d.accepts(func(b *builder) view {
		a := attention{lowering: &lowering{builder: *b}, flash: true, dim: dim}
		k, v := a.allocKeys(1, 64, 1)
		return a.attend(a.alloc(f32, dim, 1, 64), k, v, view{})
	})
}
