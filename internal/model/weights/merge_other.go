//go:build !amd64

package weights

func addRows(dst, factors, rows []float32) { addRowsGo(dst, factors, rows) }
