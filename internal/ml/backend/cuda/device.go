//go:build cuda

// Package cuda runs graphs on an NVIDIA GPU, operator by operator.
//
// Matrix products go to cuBLASLt, convolutions and the transformer's attention to cuDNN,
// and the rest to the kernels of kernels.cu, which NVRTC compiles on first use. Those operators have
// plainer methods too, for the safety net to step down to: see methods.go. All work is
// queued on one stream, and the host stays one run of a graph ahead of the GPU.
package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/cache"
)

// Options configure a Device.
type Options struct {
	Ordinal int          // among the GPUs that CUDA_VISIBLE_DEVICES leaves
	Cache   cache.Folder // for compiled kernels, unless its Path is empty
	Plans   cache.Folder // the same for cuDNN's plans
	Reserve int64        // the bytes that Available leaves out, if more than the usual
	// Trace, if set, gets a line for each step, with its time. The host then waits for
	// every step, so that a fault is reported by the one that caused it.
	Trace io.Writer
	// Replay makes CUDA graphs of the runs that repeat, unless Trace is set.
	Replay bool
	// Mark puts each run of a graph on a profiler's timeline.
	Mark bool
	// Evict, if set, frees what it can of the card, when there is no room to widen quantized weights.
	Evict func() error

	described []byte // for tests: a GPU that cuDNN plans for, in place of the real one
}

// A Device implements [backend.Card], [safety.Device] and [safety.Queue].
type Device struct {
	options Options
	gpu     *nvidia.Context
	blas    *nvidia.BLAS
	dnn     *nvidia.DNN
	modules map[int]*nvidia.Module // by width

	quantized int    // how many buffers hold such weights
	workspace buffer // in which a run's are widened

	mostScores int // in one tile of unfused attention, and elements in one of an unfolded convolution or of an integer product
}

// Open returns a device, which the caller may close. The error is an [nvidia.Absent] if this machine has none.
func Open(opt Options) (*Device, error) {
	gpu, err := nvidia.Open(opt.Ordinal)
	if err != nil {
		return nil, err
	}
	d := &Device{options: opt, gpu: gpu, mostScores: 32 << 20}
	err = gpu.Do(func() (err error) {
		if d.modules, err = loadKernels(gpu, opt.Cache); err != nil {
			return err
		}
		if d.blas, err = gpu.NewBLAS(); err != nil {
			return err
		}
		d.dnn, err = gpu.NewDNN(opt.Plans, opt.described)
		return err
	})
	if err != nil {
		gpu.Close()
		return nil, fmt.Errorf("%s: %w", d.Name(), err)
	}
	return d, nil
}

// Close gives the GPU back. The device's buffers must have been closed.
func (d *Device) Close() error { return d.gpu.Close() }

// Context returns the GPU, for a device that queues its own work on this one's buffers.
func (d *Device) Context() *nvidia.Context { return d.gpu }

// Name implements [backend.Device].
func (d *Device) Name() string { return fmt.Sprintf("cuda (%s)", d.gpu.Name) }

// Precision implements [backend.Device].
func (d *Device) Precision() tensor.DType {
	if d.gpu.HasBF16() {
		return tensor.BF16
	}
	return tensor.F32
}

// FixedShapes implements [backend.Device]. cuDNN builds a plan for each shape of attention.
func (*Device) FixedShapes() bool { return true }

// reserve is left for the kernels that the libraries load when they first need them,
// and for the driver's rounding of each allocation.
const reserve = 384 << 20

// Available implements [backend.Card].
func (d *Device) Available() (bytes int64, err error) {
	err = d.gpu.Do(func() error {
		bytes, err = d.gpu.FreeMemory()
		return err
	})
	return max(bytes-max(reserve, d.options.Reserve), 0), err
}

// Time waits for the programs that run queues, and returns how long the GPU took over them.
func (d *Device) Time(run func() error) (took time.Duration, err error) {
	var stop func() (time.Duration, error)
	err = d.gpu.Do(func() error {
		stop = d.gpu.StartTimer()
		return nil
	})
	if err != nil {
		return 0, err
	}
	runErr := run()
	err = d.gpu.Do(func() error {
		took, err = stop()
		return err
	})
	return took, cmp.Or(runErr, err)
}

// Profile starts or stops a profiler's capture.
func (d *Device) Profile(on bool) error { return d.gpu.Do(func() error { return d.gpu.Profile(on) }) }

// Compile implements [backend.Device]. It takes each operator's fastest method, unchecked.
func (d *Device) Compile(ctx context.Context, g *graph.Graph) (backend.Program, error) {
	return d.CompileWith(ctx, g, nil)
}

// CompileWith implements [safety.Device].
func (d *Device) CompileWith(_ context.Context, g *graph.Graph, methods map[*graph.Value]int) (backend.Program, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	c := &compiler{Device: d, graph: g, methods: methods, fused: fusedNorms(g)}
	if err := d.gpu.Do(c.compile); err != nil {
		return nil, errors.Join(err, d.gpu.Release(c.freeConstants))
	}
	return d.Queued(g.Name, withConstants{backend.Sequence(g, c.steps), c}), nil
}
