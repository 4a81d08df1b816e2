//go:build cuda

package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"gorgonia.org/cu"

	"cosmos/internal/ml/backend"
	"cosmos/internal/sys/usage"
)

// A GPU is a card that the driver offers.
type GPU struct {
	Name                       string
	Capability                 int // 90 for compute capability 9.0
	Memory                     int64
	Multiprocessors, Kilohertz int
	Integrated                 bool // its memory is the host's, as on a Jetson or a DGX Spark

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
		rates, ratesErr := device.Attributes(cu.MultiprocessorCount, cu.ClockRate, cu.Integrated)
		if err := errors.Join(nameErr, memoryErr, majorErr, minorErr, ratesErr); err != nil {
			return nil, fmt.Errorf("asking the driver about GPU %d: %w", i, err)
		}
		gpus[i] = GPU{name, 10*major + minor, memory, rates[0], rates[1], rates[2] != 0, device}
	}
	return gpus, nil
}

// A Context is a GPU's primary context, which NVIDIA's libraries share, and a stream of work on it.
// Its methods, and those of all that it makes, may only be called within Do.
type Context struct {
	GPU
	context cu.CUContext
	turn    chan struct{}  // holds a token during Do
	undo    []func() error // for Close

	usable context.Context // done once the GPU has faulted or hung
	lose   context.CancelCauseFunc

	work, uploads cu.Stream
	runs          [2]cu.Event // the ends of the last runs that Pace queued, the older first
	writer        ring
	uploaders     []ring
	uploaded      cu.Event // the end of the last upload
}

// Open returns the context of a GPU, with all the libraries loaded.
func Open(ordinal int) (*Context, error) {
	gpus, err := GPUs()
	switch {
	case err != nil:
		return nil, usage.Errorf("%w", err)
	case ordinal >= len(gpus):
		return nil, usage.Errorf("there is no GPU %d: the driver offers %d, numbered from 0 among those in CUDA_VISIBLE_DEVICES", ordinal, len(gpus))
	case gpus[ordinal].Capability < 75:
		return nil, usage.Errorf("the %s is too old: cosmos needs Turing (compute capability 7.5) or later", gpus[ordinal].Name)
	}
	for _, l := range Libraries() {
		if l.Err != nil {
			return nil, usage.Errorf("%w; run `%s` in cosmos's folder, or name the folder of %s in COSMOS_CUDA_LIBS", l.Err, InstallCommand, l.Name)
		}
	}
	c := &Context{GPU: gpus[ordinal], turn: make(chan struct{}, 1)}
	c.usable, c.lose = context.WithCancelCause(context.Background())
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
	if err := errors.Join(c.newEvent(&c.runs[0], asleep), c.newEvent(&c.runs[1], asleep)); err != nil {
		return err
	}
	return c.makeStages()
}

// asleep makes an event whose waiter leaves its core to other work. The GPU has the next run queued while the thread wakes.
const asleep = cu.DisableTiming | cu.BlockingSyncEvent

func (c *Context) newEvent(event *cu.Event, flags cu.EventFlags) (err error) {
	if *event, err = cu.MakeEvent(flags); err == nil {
		c.onClose(func() error { return named("cuEventDestroy", cu.DestroyEvent(event)) })
	}
	return named("cuEventCreate", err)
}

func (c *Context) onClose(undo func() error) { c.undo = append(c.undo, undo) }

// Close waits for the queued work, and frees all that the context has made but its allocations.
func (c *Context) Close() error {
	err := c.Release(func() error {
		err := c.Wait()
		for _, undo := range slices.Backward(c.undo) {
			err = errors.Join(err, undo())
		}
		c.undo = nil
		return err
	})
	if c.usable.Err() != nil { // the driver might wait for a kernel that never ends
		return nil
	}
	return errors.Join(err, named("cuDevicePrimaryCtxRelease", c.device.ReleasePrimaryCtx()))
}

// Do runs f on a thread whose current context this is. Go moves goroutines between threads.
// If the GPU has faulted, the error wraps [backend.ErrLost].
func (c *Context) Do(f func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-c.usable.Done():
	}
	if c.usable.Err() != nil {
		return context.Cause(c.usable)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(c.context); err != nil {
		return named("cuCtxSetCurrent", err)
	}
	err := f()
	if err == nil || c.writer == nil {
		return err
	}
	// A kernel's fault is reported by whichever call comes next, and from then on by all.
	if fault := c.Wait(); fault != nil {
		c.Abandon(fault)
		return context.Cause(c.usable)
	}
	return err
}

// Release is Do for freeing something. On a GPU that is lost, it leaves that to the end of the process.
func (c *Context) Release(f func() error) error {
	if c.usable.Err() != nil {
		return nil
	}
	return c.Do(f)
}

// Abandon makes Do fail from now on, even if a call of it never returns. It may be called outside Do.
func (c *Context) Abandon(cause error) {
	c.lose(fmt.Errorf("%w; %w; if it happens again, COSMOS_CUDA_DEBUG=trace names the operator, and COSMOS_CUDA_DEBUG=plain avoids NVIDIA's kernels",
		cause, backend.ErrLost))
}

// Stream returns the CUstream on which work is queued.
func (c *Context) Stream() unsafe.Pointer { return unsafe.Pointer(c.work.C()) }

// Wait returns when the queued work is done.
func (c *Context) Wait() error { return named("cuStreamSynchronize", c.work.Synchronize()) }

// Pace lets queue add its work once the GPU has finished all but the last run that was queued in this way. The GPU
// then always has work, and yet a job that is cancelled waits for two blocks at most, and not for a whole pass.
func (c *Context) Pace(queue func() error) error {
	if err := c.runs[0].Synchronize(); err != nil {
		return named("cuEventSynchronize", err)
	}
	if err := queue(); err != nil {
		return err
	}
	c.runs[0], c.runs[1] = c.runs[1], c.runs[0]
	return named("cuEventRecord", c.runs[1].Record(c.work))
}

// StartTimer marks the end of the queued work. stop, which must be called once, waits for
// what has been queued since, and returns how long the GPU took over that.
func (c *Context) StartTimer() (stop func() (time.Duration, error)) {
	start, startErr := cu.MakeEvent(cu.DefaultEvent)
	end, endErr := cu.MakeEvent(cu.DefaultEvent)
	err := named("cuEventCreate", cmp.Or(startErr, endErr))
	if err == nil {
		err = named("cuEventRecord", start.Record(c.work))
	}
	return func() (time.Duration, error) {
		defer func() { _, _ = cu.DestroyEvent(&start), cu.DestroyEvent(&end) }()
		if err != nil {
			return 0, err
		}
		if err := errors.Join(named("cuEventRecord", end.Record(c.work)), named("cuEventSynchronize", end.Synchronize())); err != nil {
			return 0, err
		}
		milliseconds, err := start.Elapsed(end)
		return time.Duration(milliseconds * float64(time.Millisecond)), named("cuEventElapsedTime", err)
	}
}

// Time waits for the work that f queues, and returns how long the GPU took over it.
func (c *Context) Time(f func() error) (time.Duration, error) {
	stop := c.StartTimer()
	queueErr := f()
	took, err := stop()
	return took, cmp.Or(queueErr, err)
}

// named says which of the driver's calls gave err, if there is one.
func named(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", call, err)
}
