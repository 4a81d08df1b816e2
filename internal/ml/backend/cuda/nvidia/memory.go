//go:build cuda

package nvidia

import (
	"errors"
	"fmt"
	"os"
	"strings"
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
