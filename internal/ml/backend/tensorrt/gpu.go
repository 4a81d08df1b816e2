//go:build cuda && tensorrt

package tensorrt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/onnx"
	"cosmos/internal/trt"
)

// Installed finds and loads TensorRT, once. Its Path is empty if there is none.
var Installed = sync.OnceValue(func() nvidia.Library {
	name, library, parser := trt.Names()
	l := nvidia.Find(name, library)
	if l.Err == nil {
		l.Version, l.Err = trt.Open(l.Path, filepath.Join(filepath.Dir(l.Path), parser))
	}
	return l
})

// ErrUnsupported is the error for a kind of GPU that TensorRT-RTX was not made for.
var ErrUnsupported = errors.New("TensorRT-RTX does not support compute capability")

// Supports returns [ErrUnsupported] if the library builds no engines for a compute capability, as in 89.
func Supports(capability int) error {
	if !trt.RTX || slices.Contains(trt.Capabilities, capability) {
		return nil
	}
	var supported []string
	for _, c := range trt.Capabilities {
		supported = append(supported, fmt.Sprintf("%d.%d", c/10, c%10))
	}
	return fmt.Errorf("%w %d.%d in bf16, only %s", ErrUnsupported, capability/10, capability%10, strings.Join(supported, ", "))
}

// ForCapability returns the installed TensorRT-RTX, which builds with no GPU. Its warnings go to note.
func ForCapability(capability int, note func(string)) (Builder, error) {
	return builder{capability, note}, cmp.Or(Supports(capability), Installed().Err)
}

// OnGPU returns the installed TensorRT, at work on a device's buffers and stream. Its warnings go to note.
func OnGPU(device *cuda.Device, note func(string)) (Library, error) {
	gpu := device.Context()
	return &library{device, builder{gpu.Capability, note}, gpu}, cmp.Or(Supports(gpu.Capability), Installed().Err)
}

type builder struct {
	capability int
	note       func(string)
}

func (b builder) Identity() string {
	return fmt.Sprintf("TensorRT-RTX %s for compute capability %d", Installed().Version, b.capability)
}

func (b builder) Build(ctx context.Context, model []byte, opt BuildOptions, timings []byte) (plan, learnt []byte, err error) {
	defer b.noteWarnings()
	return trt.Build(ctx, model, trt.Options{TF32: opt.TF32, Workspace: opt.Workspace, Capability: b.capability}, timings)
}

func (b builder) noteWarnings() {
	for _, warning := range trt.Warnings() {
		b.note("TensorRT: " + warning)
	}
}

type library struct {
	*cuda.Device
	builder builder
	gpu     *nvidia.Context
}

// Identity has the memory for TensorRT, whose builds choose among the kernels whose scratch fits.
func (l *library) Identity() string {
	if trt.RTX {
		return l.builder.Identity()
	}
	return fmt.Sprintf("TensorRT %s on %s, compute capability %d, %d GiB", Installed().Version, l.gpu.Name, l.gpu.Capability, l.gpu.Memory>>30)
}

func (l *library) Card() string { return l.gpu.Name + ", " + nvidia.Driver().Version }

func (l *library) Build(ctx context.Context, model []byte, opt BuildOptions, timings []byte) (plan, learnt []byte, err error) {
	err = l.gpu.Do(func() error {
		plan, learnt, err = l.builder.Build(ctx, model, opt, timings)
		return err
	})
	return plan, learnt, err
}

func (l *library) do(f func() error) error {
	defer l.builder.noteWarnings()
	return l.gpu.Do(f)
}

func (l *library) Copy(dst, src backend.Buffer, bytes int64) error {
	return l.gpu.Copy(cuda.AddressOf(dst), cuda.AddressOf(src), bytes)
}

func (l *library) Load(plan, kernels []byte, model onnx.Model) (Engine, error) {
	e := &engine{library: l}
	err := l.do(func() (err error) {
		e.loaded, err = trt.Load(plan, kernels)
		return err
	})
	if err != nil {
		return nil, err
	}
	ports := slices.Concat(model.Inputs, model.Outputs)
	for _, name := range e.loaded.Tensors {
		i := slices.IndexFunc(ports, func(p onnx.Port) bool { return p.Name == name })
		if i < 0 {
			e.Close()
			return nil, fmt.Errorf("the engine has a tensor %q, which its model has not", name)
		}
		e.ports = append(e.ports, i)
	}
	return e, nil
}

type engine struct {
	library *library
	loaded  *trt.Engine
	ports   []int // the model's, for each of the engine's tensors
}

// Scratch leaves room for aligning it.
func (e *engine) Scratch() int64 { return e.loaded.Scratch + trt.ScratchAlignment }

func (e *engine) Kernels() (kernels []byte, err error) {
	err = e.library.do(func() error {
		kernels, err = e.loaded.Kernels()
		return err
	})
	return kernels, err
}

func (e *engine) Runner() Runner { return &runner{e, map[string]trt.Context{}} }

func (e *engine) Close() error {
	return e.library.gpu.Release(func() error {
		e.loaded.Close()
		return nil
	})
}

type runner struct {
	*engine
	// A CUDA graph is good only while its context stays as it was. So each set of addresses that
	// may be recorded has a context of its own, and all the others share the one with no name.
	contexts map[string]trt.Context
}

func (r *runner) Run(ports []backend.Buffer, scratchBuffer backend.Buffer) (err error) {
	scratch := (uint64(cuda.AddressOf(scratchBuffer)) + trt.ScratchAlignment - 1) &^ (trt.ScratchAlignment - 1)
	addresses := make([]uint64, len(r.ports))
	for i, port := range r.ports {
		addresses[i] = uint64(cuda.AddressOf(ports[port]))
	}
	key := fmt.Sprint(addresses, scratch)
	c, bound := r.contexts[key]
	if !bound {
		if len(r.contexts) >= r.library.Recordings() {
			key = ""
		}
		if c, err = r.context(key); err != nil {
			return err
		}
		if err := c.Bind(addresses, scratch); err != nil {
			return err
		}
	}
	return c.Enqueue(r.library.gpu.Stream())
}

func (r *runner) context(key string) (c trt.Context, err error) {
	c, made := r.contexts[key]
	if !made {
		if c, err = r.loaded.NewContext(); err == nil {
			r.contexts[key] = c
		}
	}
	return c, err
}

func (r *runner) Close() error {
	if len(r.contexts) == 0 {
		return nil
	}
	err := r.library.gpu.Wait()
	for _, c := range r.contexts {
		c.Close()
	}
	clear(r.contexts)
	return err
}
