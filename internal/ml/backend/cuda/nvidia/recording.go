//go:build cuda

package nvidia

// #include <cuda.h>
import "C"

import (
	"cmp"
	"unsafe"
)

// A Recording is a CUDA graph: work, with all its addresses, that one call queues again.
type Recording struct {
	graph  C.CUgraphExec
	stream C.CUstream
}

// Record returns the work that queue would have queued, and does not run it. queue must not wait, allocate or upload.
func (c *Context) Record(queue func() error) (*Recording, error) {
	stream := C.CUstream(unsafe.Pointer(c.work.C()))
	if err := driverError("cuStreamBeginCapture", C.cuStreamBeginCapture(stream, C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); err != nil {
		return nil, err
	}
	var captured C.CUgraph
	err := queue()
	err = cmp.Or(err, driverError("cuStreamEndCapture", C.cuStreamEndCapture(stream, &captured)))
	if captured != nil {
		defer C.cuGraphDestroy(captured)
	}
	if err != nil {
		return nil, err
	}
	var graph C.CUgraphExec
	if err := driverError("cuGraphInstantiateWithFlags", C.cuGraphInstantiateWithFlags(&graph, captured, 0)); err != nil {
		return nil, err
	}
	return &Recording{graph, stream}, nil
}

// Replay queues the work.
func (r *Recording) Replay() error {
	return driverError("cuGraphLaunch", C.cuGraphLaunch(r.graph, r.stream))
}

// Close frees the recording. Replays that are queued still run.
func (r *Recording) Close() error {
	return driverError("cuGraphExecDestroy", C.cuGraphExecDestroy(r.graph))
}
