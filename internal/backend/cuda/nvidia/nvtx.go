//go:build cuda

package nvidia

// NVTX is all in its header. It does nothing unless a profiler has named its own library in NVTX_INJECTION64_PATH.

/*
#include <nvtx3/nvToolsExt.h>

static nvtxRangeId_t begin_range(const char *name) { return nvtxRangeStartA(name); }
static void end_range(nvtxRangeId_t id) { nvtxRangeEnd(id); }
*/
import "C"

// Mark begins a named range on a profiler's timeline. It needs no context, and may end on another thread.
func Mark(name string) (end func()) {
	id := C.begin_range(cString(name))
	return func() { C.end_range(id) }
}
