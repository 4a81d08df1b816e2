package cpu

import (
	"context"
	"slices"
	"time"
)

// Int8Devices returns a device for each set of 8-bit kernels, named after it.
func Int8Devices(threads int) (devices []*Device) {
	for _, k := range allInt8Kernels() {
		d, _ := New(Options{Threads: threads})
		d.set.name, d.set.int8 = k.name, k.int8Kernels
		devices = append(devices, d)
	}
	return devices
}

// Kernels returns the name of the device's kernels.
func (d *Device) Kernels() string { return d.set.name }

// Peak returns the operations a second of all threads at their fastest work, in 8 bits or not, or 0 with the Go kernels.
// It scales up the median of short bursts, so the time that a thread takes to wake does not lower it.
func (d *Device) Peak(ctx context.Context, eightBits bool) float64 {
	var kernels any = d.set.bf16
	if eightBits {
		kernels = d.set.int8
	}
	k, ok := kernels.(interface{ spin(steps int) int })
	if !ok {
		return 0
	}
	const steps, bursts = 50_000, 32
	rates := make([]float64, bursts*len(d.team.workers))
	_ = d.team.parallel(ctx, len(rates), func(_ *worker, i int) {
		start := time.Now()
		operations := k.spin(steps)
		rates[i] = float64(operations) / time.Since(start).Seconds()
	})
	slices.Sort(rates)
	return rates[len(rates)/2] * float64(len(d.team.workers))
}
