package reasoner_test

import (
	"testing"

	"cosmos/internal/ml/backend/cpu"
)

// BenchmarkBandwidth gives tools/bench_reasoner.py what bounds the pace of writing.
func BenchmarkBandwidth(b *testing.B) {
	device, best := must(cpu.New(cpu.Options{})), 0.0
	for b.Loop() {
		best = max(best, device.ReadBandwidth(b.Context()))
	}
	b.ReportMetric(best, "B/s")
}
