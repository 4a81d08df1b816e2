//go:build tensorrt

// Package trt binds what cosmos uses of TensorRT 11, which it loads at run time.
//
// All but Open need a current CUDA context on the caller's thread.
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

// The files of the two libraries.
const (
	LibraryFile = "libnvinfer.so.11"
	ParserFile  = "libnvonnxparser.so.11"
)

// Open loads the libraries, and returns their version. A process can have only one pair.
func Open(library, parser string) (version string, err error) {
	var v C.trt_version
	if err := failure(C.trt_open(cString(library), cString(parser), &v)); err != nil {
		return "", err
	}
	// Within a major version, the tables of virtual functions grow only at their ends.
	version = fmt.Sprintf("%d.%d.%d.%d", v.major, v.minor, v.patch, v.build)
	if h := C.trt_headers(); v.major != h.major || v.minor < h.minor {
		return "", fmt.Errorf("%s is TensorRT %s, but this cosmos was built for %d.%d or a later %[3]d; upgrade it, or build cosmos with its headers",
			library, version, h.major, h.minor)
	}
	return version, nil
}

// Build returns the serialised engine for an ONNX model, and the timing cache with what it has learnt.
func Build(ctx context.Context, model []byte, tf32 bool, timings []byte) (plan, learnt []byte, err error) {
	cancelled := new(int32)
	defer context.AfterFunc(ctx, func() { atomic.StoreInt32(cancelled, 1) })()
	built, timed := new(C.trt_bytes), new(C.trt_bytes)
	err = failure(C.trt_build(pointer(model), C.size_t(len(model)), C.bool(tf32), pointer(timings), C.size_t(len(timings)),
		(*C.int32_t)(cancelled), built, timed))
	return take(*built), take(*timed), err
}

// An Engine is a plan that has been loaded onto the GPU.
type Engine struct {
	Tensors []string // its inputs and outputs
	Scratch int64

	handle *C.trt_engine
}

// Load returns an engine, which the caller must close after its contexts.
func Load(plan []byte) (*Engine, error) {
	handle := new(*C.trt_engine)
	if err := failure(C.trt_load(pointer(plan), C.size_t(len(plan)), handle)); err != nil {
		return nil, err
	}
	e := &Engine{Scratch: int64(C.trt_scratch(*handle)), handle: *handle}
	for name := C.trt_tensor(e.handle, 0); name != nil; name = C.trt_tensor(e.handle, C.int(len(e.Tensors))) {
		e.Tensors = append(e.Tensors, C.GoString(name))
	}
	return e, nil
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

// Bind sets the address of each of the engine's Tensors, and that of its scratch. All are multiples of 256.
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
