package cpu

import (
	"context"
	"slices"
	"time"
)

// Peak returns the operations a second of all threads at their fastest work, or 0 with the Go kernels.
// It scales up the median of short bursts, so the time that a thread takes to wake does not lower it.
func (d *Device) Peak(ctx context.Context) float64 {
	k, ok := d.set.bf16.(interface{ spin(steps int) int })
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
