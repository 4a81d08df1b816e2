//go:build cuda

package nvidia

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"gorgonia.org/cu"

	"cosmos/internal/usage"
)

// A GPU is a card that the driver offers.
type GPU struct {
	Name                       string
	Capability                 int // 90 for compute capability 9.0
	Memory                     int64
	Multiprocessors, Kilohertz int

	device cu.Device
}

// HasBF16 reports whether the card is an Ampere or a later one.
func (g GPU) HasBF16() bool { return g.Capability >= 80 }

// GPUs lists those that CUDA_VISIBLE_DEVICES leaves.
func GPUs() ([]GPU, error) {
	if err := Driver().Err; err != nil {
		return nil, err
	}
	count, err := cu.NumDevices()
	if err != nil {
		return nil, named("cuDeviceGetCount", err)
	}
	gpus := make([]GPU, count)
	for i := range gpus {
		device, err := cu.GetDevice(i)
		if err != nil {
			return nil, named("cuDeviceGet", err)
		}
		name, nameErr := device.Name()
		memory, memoryErr := device.TotalMem()
		major, majorErr := device.Attribute(cu.ComputeCapabilityMajor)
		minor, minorErr := device.Attribute(cu.ComputeCapabilityMinor)
		rates, ratesErr := device.Attributes(cu.MultiprocessorCount, cu.ClockRate)
		if err := errors.Join(nameErr, memoryErr, majorErr, minorErr, ratesErr); err != nil {
			return nil, fmt.Errorf("asking the driver about GPU %d: %w", i, err)
		}
		gpus[i] = GPU{name, 10*major + minor, memory, rates[0], rates[1], device}
	}
	return gpus, nil
}

// A Context is a GPU's primary context, which NVIDIA's libraries share, and a stream of work on it.
// Its methods, and those of all that it makes, may only be called within Do.
type Context struct {
	GPU
	context cu.CUContext
	mutex   sync.Mutex
	undo    []func() error // for Close

	work, uploads cu.Stream
	start, end    cu.Event // of Time
	stages        []*stage
}

// Open returns the context of a GPU, with all the libraries loaded.
func Open(ordinal int) (*Context, error) {
	gpus, err := GPUs()
	switch {
	case err != nil:
		return nil, usage.Errorf("%w", err)
	case ordinal >= len(gpus):
		return nil, usage.Errorf("there is no GPU %d: the driver offers %d, numbered from 0 among those in CUDA_VISIBLE_DEVICES", ordinal, len(gpus))
	case !gpus[ordinal].HasBF16():
		return nil, usage.Errorf("the %s has no bf16; cosmos needs Ampere (compute capability 8.0) or later", gpus[ordinal].Name)
	}
	for _, l := range Libraries() {
		if l.Err != nil {
			return nil, usage.Errorf("%w; run `%s` in cosmos's folder, or name the folder of %s in COSMOS_CUDA_LIBS", l.Err, InstallCommand, l.Name)
		}
	}
	c := &Context{GPU: gpus[ordinal]}
	if c.context, err = c.device.RetainPrimaryCtx(); err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, named("cuDevicePrimaryCtxRetain", err))
	}
	if err := c.Do(c.prepare); err != nil {
		c.Close()
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	return c, nil
}

func (c *Context) prepare() (err error) {
	for _, stream := range []*cu.Stream{&c.work, &c.uploads} {
		if *stream, err = cu.MakeStream(cu.NonBlocking); err != nil {
			return named("cuStreamCreate", err)
		}
		c.onClose(func() error { return named("cuStreamDestroy", stream.Destroy()) })
	}
	if err := errors.Join(c.newEvent(&c.start, cu.DefaultEvent), c.newEvent(&c.end, cu.DefaultEvent)); err != nil {
		return err
	}
	return c.makeStages()
}

func (c *Context) newEvent(event *cu.Event, flags cu.EventFlags) (err error) {
	if *event, err = cu.MakeEvent(flags); err == nil {
		c.onClose(func() error { return named("cuEventDestroy", cu.DestroyEvent(event)) })
	}
	return named("cuEventCreate", err)
}

func (c *Context) onClose(undo func() error) { c.undo = append(c.undo, undo) }

// Close waits for the queued work, and frees all that the context has made but its allocations.
func (c *Context) Close() error {
	err := c.Do(func() error {
		err := c.Wait()
		for _, undo := range slices.Backward(c.undo) {
			err = errors.Join(err, undo())
		}
		c.undo = nil
		return err
	})
	return errors.Join(err, named("cuDevicePrimaryCtxRelease", c.device.ReleasePrimaryCtx()))
}

// Do runs f on a thread whose current context this is. Go moves goroutines between threads.
func (c *Context) Do(f func() error) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(c.context); err != nil {
		return named("cuCtxSetCurrent", err)
	}
	return f()
}

// Stream returns the CUstream on which work is queued.
func (c *Context) Stream() unsafe.Pointer { return unsafe.Pointer(c.work.C()) }

// Wait returns when the queued work is done.
func (c *Context) Wait() error { return waited("cuStreamSynchronize", c.work.Synchronize()) }

// Time waits for the work that f queues, and returns how long the GPU took over it.
func (c *Context) Time(f func() error) (time.Duration, error) {
	if err := c.start.Record(c.work); err != nil {
		return 0, named("cuEventRecord", err)
	}
	if err := f(); err != nil {
		return 0, err
	}
	if err := errors.Join(named("cuEventRecord", c.end.Record(c.work)), named("cuEventSynchronize", c.end.Synchronize())); err != nil {
		return 0, err
	}
	milliseconds, err := c.start.Elapsed(c.end)
	return time.Duration(milliseconds * float64(time.Millisecond)), named("cuEventElapsedTime", err)
}

// named says which of the driver's calls gave err, if there is one.
func named(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", call, err)
}

// waited is named for a call that reports the faults of earlier work.
func waited(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w; set COSMOS_CUDA_DEBUG=trace to learn which operator failed", call, err)
}
