package cpu

import (
	"context"
	"slices"
	"time"

	"cosmos/internal/ml/backend/host"
)

// ReadBandwidth measures the bytes a second that the device's threads can read from main memory, which bound the pace
// of a language model. It is the median of several passes over 512 MiB, with one load for each cache line.
func (d *Device) ReadBandwidth(ctx context.Context) float64 {
	const size, each, line = 512 << 20, 512 << 10, 64
	data, rates := host.Workspace(size), make([]float64, 7)
	for i := 0; i < size; i += 4096 {
		data[i] = 1 // or all the pages would be one
	}
	for pass := range rates {
		start := time.Now()
		_ = d.team.parallel(ctx, size/each/streams, func(wk *worker, task int) {
			part, sum := (*[streams * each]byte)(data[task*streams*each:]), byte(0)
			for i := 0; i < each; i += line {
				sum += part[i] + part[i+each] + part[i+2*each] + part[i+3*each] + part[i+4*each] + part[i+5*each] + part[i+6*each] + part[i+7*each]
			}
			wk.rows.take(1)[0] = sum
		})
		rates[pass] = size / time.Since(start).Seconds()
	}
	slices.Sort(rates)
	return rates[len(rates)/2]
}
