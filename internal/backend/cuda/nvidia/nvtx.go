//go:build cuda

package nvidia

// NVTX is all in its header. It does nothing unless a profiler has named its own library in NVTX_INJECTION64_PATH.

/*
#include <nvtx3/nvToolsExt.h>
#include "bind.h"

static nvtxRangeId_t begin_range(const char *name) { return nvtxRangeStartA(name); }
static void end_range(nvtxRangeId_t id) { nvtxRangeEnd(id); }
*/
import "C"

// Profile starts or stops the capture of a profiler that waits to be told. With none, it does nothing.
func (*Context) Profile(on bool) error {
	if on {
		return driverError("cuProfilerStart", C.cuProfilerStart())
	}
	return driverError("cuProfilerStop", C.cuProfilerStop())
}

// Mark begins a named range on a profiler's timeline. It needs no context, and may end on another thread.
func Mark(name string) (end func()) {
	id := C.begin_range(cString(name))
	return func() { C.end_range(id) }
}
