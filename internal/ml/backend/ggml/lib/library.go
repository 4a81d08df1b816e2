// Package lib finds ggml's libraries at run time and calls their functions. It knows no layout of ggml's objects.
//
// ggml ends the process when a call breaks one of its rules, so the caller must keep them.
package lib

/*
#cgo linux LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include "bind.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"unsafe"
)

// versions names those that work. Before 1.0, any minor version of ggml may change a function.
const versions = "0.9.8 to 0.29"

func works(version string) bool {
	var minor, patch int
	_, err := fmt.Sscanf(version, "0.%d.%d", &minor, &patch)
	return err == nil && (minor == 9 && patch >= 8 || 9 < minor && minor <= 29)
}

// ErrAbsent is wrapped by the error for a library that is nowhere.
var ErrAbsent = errors.New("is not installed")

// A Library is ggml's core, which builds graphs. Each backend is another file.
type Library struct {
	Path, Version, Commit string

	functions map[string]unsafe.Pointer
}

// byName lists the functions that [Context.Call] and [Context.CallFloat] take.
var byName = []string{
	"add", "sub", "mul", "div", "mul_mat", "get_rows", "repeat", "cpy", "sum_rows", "sqr", "sqrt",
	"step", "relu", "silu", "sigmoid", "gelu_erf", "scale", "fill", "norm", "rms_norm",
}

// Load returns the first library that is found and has a version that works.
var Load = sync.OnceValues(func() (*Library, error) {
	// ggml would start a debugger on a fault. It would also round a vector to 8 bits before a product with quantized weights.
	if err := errors.Join(os.Setenv("GGML_NO_BACKTRACE", "1"), os.Setenv("GGML_VK_DISABLE_MMVQ", "1")); err != nil {
		return nil, err
	}
	var first error
	for _, path := range coreFiles() {
		l, err := load(path)
		if err == nil {
			return l, nil
		} else if first == nil {
			first = err
		}
	}
	if first == nil {
		first = fmt.Errorf("ggml %w", ErrAbsent)
	}
	return nil, first
})

func load(path string) (_ *Library, err error) {
	handle, err := open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			C.dlclose(unsafe.Pointer(handle)) // or another version's backend would bind to it, by its name
		}
	}()
	l := &Library{Path: path, Version: "of an old version", functions: map[string]unsafe.Pointer{}}
	if f := symbol(handle, "ggml_version"); f != nil {
		l.Version = C.GoString((*C.char)(C.gg_call0(f)))
	}
	if !works(l.Version) {
		return nil, fmt.Errorf("%s is ggml %s, but cosmos works with %s", path, l.Version, versions)
	}
	if missing := C.gg_bind(handle); missing != nil {
		return nil, fmt.Errorf("%s lacks %s", path, C.GoString(missing))
	}
	for _, name := range byName {
		if l.functions[name] = symbol(handle, "ggml_"+name); l.functions[name] == nil {
			return nil, fmt.Errorf("%s lacks ggml_%s", path, name)
		}
	}
	l.Commit = C.GoString(C.gg_commit())
	return l, nil
}

func open(path string) (C.handle, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var reason *C.char
	handle := C.gg_open(name, &reason)
	if handle == nil {
		defer C.free(unsafe.Pointer(reason))
		return nil, fmt.Errorf("%s cannot be loaded: %s", filepath.Base(path), C.GoString(reason))
	}
	return handle, nil
}

func symbol(library C.handle, name string) unsafe.Pointer {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return C.dlsym(unsafe.Pointer(library), text)
}

// The backends, by the names of their files.
const (
	Vulkan = "vulkan"
	Metal  = "metal"
	CPU    = "cpu"
)

// entries names the function that registers a backend that was built to be linked. One built as a plug-in has ggml_backend_init.
var entries = map[string]string{Vulkan: "ggml_backend_vk_reg", Metal: "ggml_backend_metal_reg", CPU: "ggml_backend_cpu_reg"}

// A Device is one that a backend offers.
type Device struct {
	Name string
	// Discrete is whether ggml takes it for a GPU that is not integrated.
	Discrete bool

	registry, handle C.handle
}

// Devices loads a backend, and no other, and lists its devices. There are none if it finds no driver.
func (l *Library) Devices(backend string) (devices []Device, err error) {
	path := backendFile(l.Path, backend)
	if path == "" {
		return nil, fmt.Errorf("the %s backend of %s %w", backend, l.Path, ErrAbsent)
	}
	handle, err := open(path)
	if err != nil {
		return nil, err
	}
	entry := symbol(handle, entries[backend])
	if entry == nil {
		entry = symbol(handle, "ggml_backend_init")
	}
	if entry == nil {
		return nil, fmt.Errorf("%s is not a backend of ggml", path)
	}
	registry := C.gg_call0(entry)
	if registry == nil {
		return nil, nil
	}
	const discrete = 1 // GGML_BACKEND_DEVICE_TYPE_GPU
	for i := range C.gg_backend_reg_dev_count(registry) {
		d := C.gg_backend_reg_dev_get(registry, i)
		devices = append(devices, Device{C.GoString(C.gg_backend_dev_description(d)), C.gg_backend_dev_type(d) == discrete, registry, d})
	}
	return devices, nil
}

// Memory returns what the driver reports.
func (d Device) Memory() (free, total int64) {
	var f, t C.size_t
	C.gg_backend_dev_memory(d.handle, &f, &t)
	return max(int64(f), 0), int64(t) // ggml's subtraction wraps around on a card that is over its budget
}

// Supports reports whether the device has a kernel for the operator that makes t, at its operands' formats and sizes.
func (d Device) Supports(t Tensor) bool {
	return bool(C.gg_backend_dev_supports_op(d.handle, t.handle))
}

// AllocSize returns the memory that t must have. Metal's flash attention works in some that follows its result.
func (d Device) AllocSize(t Tensor) int64 {
	return int64(C.gg_backend_buft_get_alloc_size(C.gg_backend_dev_buffer_type(d.handle), t.handle))
}

// A Backend is a device's queue of work. It takes one call at a time.
type Backend struct{ handle C.handle }

// Open returns a backend, which the caller must close. Only the CPU's has threads.
func (d Device) Open(threads int) (Backend, error) {
	b := Backend{C.gg_backend_dev_init(d.handle, nil)}
	if b.handle == nil {
		return b, fmt.Errorf("ggml cannot open %s", d.Name)
	}
	name := C.CString("ggml_backend_set_n_threads")
	defer C.free(unsafe.Pointer(name))
	if f := C.gg_backend_reg_get_proc_address(d.registry, name); f != nil {
		C.gg_call_int(f, b.handle, C.int(threads))
	}
	return b, nil
}

// Close frees the backend's own memory.
func (b Backend) Close() { C.gg_backend_free(b.handle) }

// LargestBuffer returns the size that no allocation should exceed.
func (b Backend) LargestBuffer() uint64 { return uint64(C.gg_backend_get_max_size(b.handle)) }

// Compute runs the operators that were added to a context, and waits for them.
func (b Backend) Compute(c Context) error {
	if status := C.gg_backend_graph_compute(b.handle, c.graph); status != 0 {
		return fmt.Errorf("ggml failed with status %d", status)
	}
	return nil
}

// A Buffer is one allocation on a device.
type Buffer struct{ handle C.handle }

// Alloc returns a buffer with any contents, unless the device is full.
func (b Backend) Alloc(bytes int64) (_ Buffer, ok bool) {
	handle := C.gg_backend_alloc_buffer(b.handle, C.size_t(bytes))
	return Buffer{handle}, handle != nil
}

// Clear fills the buffer with zeros.
func (b Buffer) Clear() { C.gg_backend_buffer_clear(b.handle, 0) }

// Free gives the memory back.
func (b Buffer) Free() { C.gg_backend_buffer_free(b.handle) }

// Write copies src to an offset.
func (b Buffer) Write(offset int64, src []byte) {
	b.window(offset, len(src), func(t C.handle) { C.gg_backend_tensor_set(t, unsafe.Pointer(&src[0]), 0, C.size_t(len(src))) })
}

// Read fills dst from an offset.
func (b Buffer) Read(offset int64, dst []byte) {
	b.window(offset, len(dst), func(t C.handle) { C.gg_backend_tensor_get(t, unsafe.Pointer(&dst[0]), 0, C.size_t(len(dst))) })
}

// window calls f with a tensor over some bytes, since ggml copies only to and from tensors.
func (b Buffer) window(offset int64, bytes int, f func(C.handle)) {
	const int8Type = 24
	c := C.gg_init(C.init_params{bytes: C.gg_tensor_overhead(), no_alloc: true})
	defer C.gg_free(c)
	t := C.gg_new_tensor_1d(c, int8Type, C.int64_t(bytes))
	C.gg_place(t, b.handle, C.size_t(offset))
	f(t)
}
