package weights

import "golang.org/x/sys/cpu"

// addRows is addRowsGo with vector instructions where the processor has them.
func addRows(dst, factors, rows []float32, stride int) {
	for cpu.X86.HasAVX2 && cpu.X86.HasFMA && len(dst) >= 64 {
		addRows64(&dst[0], &factors[0], &rows[0], len(factors), stride)
		dst, rows = dst[64:], rows[64:]
	}
	addRowsGo(dst, factors, rows, stride)
}

// addRows64 is addRowsGo for 64 columns and a rank of at least 1.
//
//go:noescape
func addRows64(dst, factors, rows *float32, rank, stride int)
