package cpu

import "cosmos/internal/ml/tensor"

func (portable) transform(dst, src squares, by matrix) {
	to, from, weights, n := tensor.Floats(dst.data), tensor.Floats(src.data), tensor.Floats(by.data), by.cols
	for row := range dst.rows {
		for col := range dst.cols {
			for y := range by.rows {
				var half [squareIn]float32
				for x := range n {
					for k, weight := range weights[y*n:][:n] {
						half[x] += weight * from[row*src.stride+col+k*src.down+x*src.right]
					}
				}
				for x := range by.rows {
					var sum float32
					for k, weight := range weights[x*n:][:n] {
						sum += weight * half[k]
					}
					to[row*dst.stride+col+y*dst.down+x*dst.right] = sum
				}
			}
		}
	}
}
