//go:build cuda && tensorrt

package tensorrt

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"cosmos/internal/backend"
	"cosmos/internal/backend/cuda"
	"cosmos/internal/backend/cuda/nvidia"
	"cosmos/internal/onnx"
	"cosmos/internal/trt"
)

// Installed finds and loads TensorRT, once. Its Path is empty if there is none.
var Installed = sync.OnceValue(func() nvidia.Library {
	l := nvidia.Find("TensorRT", trt.LibraryFile)
	if l.Err == nil {
		l.Version, l.Err = trt.Open(l.Path, filepath.Join(filepath.Dir(l.Path), trt.ParserFile))
	}
	return l
})

// OnGPU returns the installed TensorRT, at work on a device's buffers and stream. Its warnings go to note.
func OnGPU(device *cuda.Device, note func(string)) (Library, error) {
	return &library{device, device.Context(), note}, Installed().Err
}

type library struct {
	*cuda.Device
	gpu  *nvidia.Context
	note func(string)
}

// Identity has the memory, since a build chooses among the kernels whose scratch fits.
func (l *library) Identity() string {
	return fmt.Sprintf("TensorRT %s on %s, compute capability %d, %d GiB", Installed().Version, l.gpu.Name, l.gpu.Capability, l.gpu.Memory>>30)
}

func (l *library) Build(ctx context.Context, model []byte, tf32 bool, timings []byte) (plan, learnt []byte, err error) {
	err = l.do(func() error {
		plan, learnt, err = trt.Build(ctx, model, tf32, timings)
		return err
	})
	return plan, learnt, err
}

func (l *library) do(f func() error) error {
	err := l.gpu.Do(f)
	for _, warning := range trt.Warnings() {
		l.note("TensorRT: " + warning)
	}
	return err
}

func (l *library) Copy(dst, src backend.Buffer, bytes int64) error {
	return l.gpu.Copy(cuda.AddressOf(dst), cuda.AddressOf(src), bytes)
}

func (l *library) Load(plan []byte, model onnx.Model) (Engine, error) {
	e := &engine{library: l}
	err := l.do(func() (err error) {
		e.loaded, err = trt.Load(plan)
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

func (e *engine) Scratch() int64 { return e.loaded.Scratch }

func (e *engine) Runner() Runner { return &runner{e, map[string]trt.Context{}} }

func (e *engine) Close() error {
	return e.library.do(func() error {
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
	addresses, scratch := make([]uint64, len(r.ports)), uint64(cuda.AddressOf(scratchBuffer))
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
