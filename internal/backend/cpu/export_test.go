package cpu

import "context"

// Spin keeps every thread at its peak for a moment, and returns the operations done: none with the Go kernels.
func (d *Device) Spin(ctx context.Context) (operations float64) {
	if k, ok := d.set.bf16.(interface{ spin(steps int) int }); ok {
		const steps, rounds = 100_000, 16
		tasks := rounds * len(d.team.workers)
		_ = d.team.parallel(ctx, tasks, func(*worker, int) { k.spin(steps) })
		operations = float64(tasks * steps * k.spin(1))
	}
	return operations
}
