package weights

import "golang.org/x/sys/cpu"

// addRows is addRowsGo with vector instructions where the processor has them.
func addRows(dst, factors, rows []float32) {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA && len(dst) == panel {
		addRowsAVX2(&dst[0], &factors[0], &rows[0], len(factors))
	} else {
		addRowsGo(dst, factors, rows)
	}
}

// addRowsAVX2 is addRowsGo for a whole panel and a rank of at least 1.
//
//go:noescape
func addRowsAVX2(dst, factors, rows *float32, rank int)
