//go:build !amd64

package weights

func addRows(dst, factors, rows []float32, stride int) { addRowsGo(dst, factors, rows, stride) }
