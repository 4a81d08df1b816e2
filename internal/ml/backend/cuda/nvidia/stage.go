//go:build cuda

package nvidia

// #include <cuda.h>
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"gorgonia.org/cu"

	"cosmos/internal/sys/cores"
)

// A stage is pinned memory, which the GPU copies from by itself while the host fills the next.
type stage struct {
	data []byte
	sent cu.Event
}

// A ring has stages in the order of their last use.
type ring []stage

// A write may wait long behind the other work, so it has deep stages. An upload leaves at once, and each goroutine has two
// that are small enough to stay in the processor's cache. Filling those is half as fast again.
const (
	writeStages, writeBytes   = 8, 8 << 20
	uploadStages, uploadBytes = 2, 1 << 20
	mostUploaders             = 8 // a single core cannot keep up with the bus
)

func (c *Context) makeStages() (err error) {
	c.uploaders = make([]ring, min(cores.Allowed, mostUploaders))
	for i := 0; err == nil && i < len(c.uploaders); i++ {
		c.uploaders[i], err = c.newRing(uploadStages, uploadBytes)
	}
	if err == nil {
		err = c.newEvent(&c.uploaded, cu.DisableTiming)
	}
	if err == nil {
		c.writer, err = c.newRing(writeStages, writeBytes)
	}
	return err
}

func (c *Context) newRing(stages, bytes int) (ring, error) {
	var data unsafe.Pointer
	if err := driverError("cuMemHostAlloc", C.cuMemHostAlloc(&data, C.size_t(stages*bytes), 0)); err != nil {
		return nil, err
	}
	c.onClose(func() error { return named("cuMemFreeHost", cu.MemFreeHost(data)) })
	r := make(ring, stages)
	for i := range r {
		sent := new(cu.Event)
		if err := c.newEvent(sent, cu.DisableTiming); err != nil {
			return nil, err
		}
		r[i] = stage{unsafe.Slice((*byte)(data), stages*bytes)[i*bytes:][:bytes], *sent}
	}
	return r, nil
}

// send has the oldest stage filled with so many bytes, and queues their copy.
func (r ring) send(stream cu.Stream, dst Address, bytes int, fill func([]byte)) error {
	s := r[0]
	r[copy(r, r[1:])] = s
	if err := s.sent.Synchronize(); err != nil {
		return named("cuEventSynchronize", err)
	}
	fill(s.data[:bytes])
	if err := cu.MemcpyHtoDAsync(dst, unsafe.Pointer(&s.data[0]), int64(bytes), stream); err != nil {
		return named("cuMemcpyHtoDAsync", err)
	}
	return named("cuEventRecord", s.sent.Record(stream))
}

// Write queues a copy to the GPU behind the other work. src may be changed at once.
func (c *Context) Write(dst Address, src []byte) (err error) {
	for done := 0; err == nil && done < len(src); done += writeBytes {
		err = c.writer.send(c.work, dst+Address(done), min(len(src)-done, writeBytes), func(stage []byte) {
			cores.Split(len(stage), 1, func(from, to int) { copy(stage[from:to], src[done+from:]) })
		})
	}
	return err
}

// Upload fills memory that no queued work uses, beside that work. Work that is queued later waits
// for it. read gives the bytes from an offset on, and is called on several goroutines.
func (c *Context) Upload(dst Address, bytes int, read func(part []byte, from int)) error {
	var taken atomic.Int64
	sendParts := func(r ring) (err error) {
		for err == nil {
			from := int(taken.Add(uploadBytes)) - uploadBytes
			if from >= bytes {
				break
			}
			err = r.send(c.uploads, dst+Address(from), min(bytes-from, uploadBytes), func(part []byte) { read(part, from) })
		}
		return err
	}
	errs := make([]error, min(len(c.uploaders), bytes/uploadBytes+1))
	var helpers sync.WaitGroup
	for i := 1; i < len(errs); i++ {
		helpers.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if errs[i] = named("cuCtxSetCurrent", cu.SetCurrentContext(c.context)); errs[i] == nil {
				errs[i] = sendParts(c.uploaders[i])
			}
		})
	}
	errs[0] = sendParts(c.uploaders[0])
	helpers.Wait()
	if err := errors.Join(append(errs, named("cuEventRecord", c.uploaded.Record(c.uploads)))...); err != nil {
		return err
	}
	return named("cuStreamWaitEvent", c.work.Wait(c.uploaded, 0))
}
