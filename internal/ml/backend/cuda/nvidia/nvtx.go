//go:build cuda

package nvidia

// #include "bind.h"
import "C"

import (
	"sync"
	"unsafe"
)

// NVTX loads the library that marks ranges, once. It does nothing unless a profiler has started the process.
var NVTX = sync.OnceValue(func() Library {
	return search{name: "NVTX", files: []string{"libnvtx3interop.so.1", "libnvToolsExt.so.1"}, folders: libraryFolders(),
		bind: func(h unsafe.Pointer) *C.char { return C.bind_nvtx(h) }}.open()
})

// Profile starts or stops the capture of a profiler that waits to be told. With none, it does nothing.
func (*Context) Profile(on bool) error {
	if on {
		return driverError("cuProfilerStart", C.cuProfilerStart())
	}
	return driverError("cuProfilerStop", C.cuProfilerStop())
}

// Mark begins a named range on a profiler's timeline, if there is [NVTX]. It needs no context, and may end on another thread.
func Mark(name string) (end func()) {
	if NVTX().Err != nil {
		return func() {}
	}
	id := C.nvtxRangeStartA(cString(name))
	return func() { C.nvtxRangeEnd(id) }
}
