//go:build cuda

package nvidia

// #include <cuda.h>
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"cosmos/internal/ml/backend"
)

// An Address is a place in the GPU's memory.
type Address = cu.DevicePtr

// FreeMemory returns the bytes that no process has taken.
func (c *Context) FreeMemory() (int64, error) {
	free, _, err := cu.MemInfo()
	if c.Integrated { // the driver counts the page cache as taken, and with it our own downloads and mapped weights
		info, _ := os.ReadFile("/proc/meminfo")
		_, line, _ := strings.Cut(string(info), "MemAvailable:")
		var kib int64
		_, _ = fmt.Sscan(line, &kib)
		free = max(free, min(kib<<10, c.Memory))
	}
	return free, named("cuMemGetInfo", err)
}

// Alloc returns memory that is aligned to 256 bytes.
func (c *Context) Alloc(bytes int64) (Address, error) {
	at, err := cu.MemAlloc(max(bytes, 1))
	if errors.Is(err, cu.OutOfMemory) {
		free, _ := c.FreeMemory()
		return 0, fmt.Errorf("%w: %d MiB more are needed, and %d of %d MiB are free; "+
			"stop what else uses the GPU, or try a smaller size or fewer frames", backend.ErrOutOfMemory, (bytes+1<<20-1)>>20, free>>20, c.Memory>>20)
	}
	return at, named("cuMemAlloc", err)
}

// Free waits for the queued work, which may use the memory.
func (c *Context) Free(at Address) error {
	return errors.Join(c.Wait(), named("cuMemFree", cu.MemFree(at)))
}

// Zero queues the clearing of some memory.
func (c *Context) Zero(at Address, bytes int64) error {
	return named("cuMemsetD8Async", cu.MemsetD8Async(at, 0, max(bytes, 1), c.work))
}

// Copy queues a copy within the GPU.
func (c *Context) Copy(dst, src Address, bytes int64) error {
	return named("cuMemcpyDtoDAsync", cu.MemcpyDtoDAsync(dst, src, bytes, c.work))
}

// Read waits for the queued work, and copies from the GPU.
func (c *Context) Read(dst []byte, src Address) error {
	if err := c.Wait(); err != nil || len(dst) == 0 {
		return err
	}
	return named("cuMemcpyDtoH", cu.MemcpyDtoH(unsafe.Pointer(&dst[0]), src, int64(len(dst))))
}

// Write queues a copy to the GPU behind the other work. src may be changed at once.
func (c *Context) Write(dst Address, src []byte) error {
	return c.send(c.work, dst, len(src), func(part []byte, from int) { copy(part, src[from:]) })
}

// Upload fills memory that no queued work uses, beside that work. Work that is queued later waits
// for it. read gives the bytes from an offset on, and is called on several goroutines.
func (c *Context) Upload(dst Address, bytes int, read func(part []byte, from int)) error {
	if err := c.send(c.uploads, dst, bytes, read); err != nil {
		return err
	}
	return named("cuStreamWaitEvent", c.work.Wait(c.stages[len(c.stages)-1].sent, 0))
}

// A stage is pinned memory, which the GPU copies from by itself while the host fills the next.
type stage struct {
	data []byte
	sent cu.Event
}

const (
	stageCount = 4
	stageBytes = 16 << 20
	partBytes  = 2 << 20 // one goroutine's share: a single core cannot keep up with the bus
)

func (c *Context) makeStages() error {
	for range stageCount {
		var data unsafe.Pointer
		if err := driverError("cuMemHostAlloc", C.cuMemHostAlloc(&data, stageBytes, 0)); err != nil {
			return err
		}
		c.onClose(func() error { return named("cuMemFreeHost", cu.MemFreeHost(data)) })
		s := &stage{data: unsafe.Slice((*byte)(data), stageBytes)}
		if err := c.newEvent(&s.sent, cu.DisableTiming); err != nil {
			return err
		}
		c.stages = append(c.stages, s)
	}
	return nil
}

// send copies through the stages, which it keeps in the order of their last use.
func (c *Context) send(stream cu.Stream, dst Address, bytes int, read func(part []byte, from int)) error {
	for done := 0; done < bytes; done += stageBytes {
		s, n := c.stages[0], min(bytes-done, stageBytes)
		c.stages = append(c.stages[1:], s)
		if err := s.sent.Synchronize(); err != nil {
			return named("cuEventSynchronize", err)
		}
		var parts sync.WaitGroup
		for from := 0; from < n; from += partBytes {
			parts.Go(func() { read(s.data[from:min(from+partBytes, n)], done+from) })
		}
		parts.Wait()
		if err := cu.MemcpyHtoDAsync(dst+Address(done), unsafe.Pointer(&s.data[0]), int64(n), stream); err != nil {
			return named("cuMemcpyHtoDAsync", err)
		}
		if err := s.sent.Record(stream); err != nil {
			return named("cuEventRecord", err)
		}
	}
	return nil
}
