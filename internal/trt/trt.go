//go:build tensorrt

// Package trt binds what cosmos uses of TensorRT 11 or of TensorRT-RTX, which it loads at run time.
// The headers that it is compiled against decide which.
//
// All but Open, and TensorRT-RTX's Build, need a current CUDA context on the caller's thread.
package trt

/*
#cgo CXXFLAGS: -std=c++17 -I${SRCDIR}/include -Wno-deprecated-declarations
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"
)

// RTX says that the library is TensorRT-RTX.
var RTX = bool(C.trt_is_rtx())

// Capabilities are the compute capabilities with bf16 that TensorRT-RTX builds for.
var Capabilities = []int{80, 86, 89, 120, 121}

// ScratchAlignment is CUDA's alignment for textures, which TensorRT asks of an engine's scratch.
const ScratchAlignment = 512

// Names returns the library's name, its file, and the file of its ONNX parser.
func Names() (name, library, parser string) {
	if RTX {
		return "TensorRT-RTX", "libtensorrt_rtx.so.1", "libtensorrt_onnxparser_rtx.so.1"
	}
	return "TensorRT", "libnvinfer.so.11", "libnvonnxparser.so.11"
}

// Open loads the libraries, and returns their version. A process can have only one pair.
func Open(library, parser string) (version string, err error) {
	var v C.trt_version
	if err := failure(C.trt_open(cString(library), cString(parser), &v)); err != nil {
		return "", err
	}
	// Within a major version of TensorRT, the tables of virtual functions grow only at their ends. TensorRT-RTX is not relied on for that.
	version = fmt.Sprintf("%d.%d.%d.%d", v.major, v.minor, v.patch, v.build)
	if h := C.trt_headers(); v.major != h.major || v.minor < h.minor || RTX && v.minor != h.minor {
		name, _, _ := Names()
		return "", fmt.Errorf("%s is %s %s, but this cosmos was built for %d.%d; install that, or build cosmos with this one's headers",
			library, name, version, h.major, h.minor)
	}
	return version, nil
}

// Options configure a build.
type Options struct {
	TF32       bool  // float32 products may round their operands to 10 bits
	Workspace  int64 // the most bytes that one operation may take for its own use
	Capability int   // one of Capabilities, for TensorRT-RTX
}

// Build returns the serialised engine for an ONNX model, and the timing cache with what it has learnt.
func Build(ctx context.Context, model []byte, opt Options, timings []byte) (plan, learnt []byte, err error) {
	cancelled := new(int32)
	defer context.AfterFunc(ctx, func() { atomic.StoreInt32(cancelled, 1) })()
	options := C.trt_options{tf32: C.bool(opt.TF32), workspace: C.int64_t(opt.Workspace), capability: C.int(opt.Capability)}
	built, timed := new(C.trt_bytes), new(C.trt_bytes)
	err = failure(C.trt_build(pointer(model), C.size_t(len(model)), options, pointer(timings), C.size_t(len(timings)),
		(*C.int32_t)(cancelled), built, timed))
	return take(*built), take(*timed), err
}

// An Engine is a plan that has been loaded onto the GPU.
type Engine struct {
	Tensors []string // its inputs and outputs
	Scratch int64

	handle *C.trt_engine
}

// Load returns an engine, which the caller must close after its contexts. kernels are from [Engine.Kernels], or nil.
func Load(plan, kernels []byte) (*Engine, error) {
	handle := new(*C.trt_engine)
	if err := failure(C.trt_load(pointer(plan), C.size_t(len(plan)), pointer(kernels), C.size_t(len(kernels)), handle)); err != nil {
		return nil, err
	}
	e := &Engine{Scratch: int64(C.trt_scratch(*handle)), handle: *handle}
	for name := C.trt_tensor(e.handle, 0); name != nil; name = C.trt_tensor(e.handle, C.int(len(e.Tensors))) {
		e.Tensors = append(e.Tensors, C.GoString(name))
	}
	return e, nil
}

// Kernels returns those that TensorRT-RTX has compiled for the engine's contexts.
func (e *Engine) Kernels() ([]byte, error) {
	kernels := new(C.trt_bytes)
	err := failure(C.trt_kernels(e.handle, kernels))
	return take(*kernels), err
}

// Close unloads the engine.
func (e *Engine) Close() { C.trt_unload(e.handle) }

// A Context is the state of an engine's runs. It has no working memory of its own.
type Context struct{ handle *C.trt_context }

// NewContext returns a context, which the caller must close once its runs have ended.
func (e *Engine) NewContext() (Context, error) {
	handle := new(*C.trt_context)
	err := failure(C.trt_new_context(e.handle, handle))
	return Context{*handle}, err
}

// Bind sets the address of each of the engine's Tensors, which are multiples of 256, and that of its scratch.
func (c Context) Bind(tensors []uint64, scratch uint64) error {
	return failure(C.trt_bind(c.handle, (*C.uint64_t)(unsafe.SliceData(tensors)), C.uint64_t(scratch)))
}

// Enqueue queues a run on a CUDA stream.
func (c Context) Enqueue(stream unsafe.Pointer) error {
	return failure(C.trt_enqueue(c.handle, stream))
}

// Close frees the context.
func (c Context) Close() { C.trt_free_context(c.handle) }

// Warnings returns those that TensorRT has logged since the last call.
func Warnings() []string { return takeLog(false) }

// failure words a step that failed, if one did, with the errors that were logged meanwhile.
func failure(step *C.char) error {
	const most = 4 // the first give the cause, and hundreds may follow
	reasons := takeLog(true)
	switch {
	case step == nil:
		return nil
	case len(reasons) == 0:
		return errors.New(C.GoString(step) + " failed")
	}
	return fmt.Errorf("%s: %.2000s", C.GoString(step), strings.Join(reasons[:min(len(reasons), most)], "; "))
}

func takeLog(errors bool) []string {
	return slices.Compact(strings.FieldsFunc(string(take(C.trt_take_log(C.bool(errors)))), func(r rune) bool { return r == '\n' }))
}

func take(b C.trt_bytes) []byte {
	defer C.free(b.data)
	return slices.Clone(unsafe.Slice((*byte)(b.data), b.size))
}

func pointer(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// cString returns s for a call that does not keep it.
func cString(s string) *C.char { return (*C.char)(pointer([]byte(s + "\x00"))) }
