package cpu

import (
	"math"

	"cosmos/internal/ml/tensor"
)

// portableInt8 is the 8-bit kernels in plain Go. Its panels are simply the rows of the weights.
type portableInt8 struct{}

func (portableInt8) tile() int8Tile { return int8Tile{tile{1, 1, 1, tensor.F32}, 4} }

func (portableInt8) widen(dst matrix, src tensor.Tensor, buffer []float32) {
	for i := range dst.rows {
		src.Slice(i, i+1).Decode(buffer)
		dst.dtype.Encode(dst.row(i), buffer[:dst.cols])
	}
}

func (portableInt8) rotate(dst, src matrix, group int) {
	for i := range src.rows {
		src.dtype.Decode(tensor.Floats(dst.row(i)), src.row(i))
		tensor.Rotate(tensor.Floats(dst.row(i)), group)
	}
}

func (portableInt8) dot(dst, x matrix, w tensor.Tensor) {
	weights := make([]float32, x.cols)
	w.Group = 0
	for col := range dst.cols {
		w.Slice(col, col+1).Decode(weights)
		for row := range dst.rows {
			dst.set(row, col, dotFloats(tensor.Floats(x.row(row)), weights))
		}
	}
}

func dotFloats(x, y []float32) float32 {
	var sum float64
	for i := range x {
		sum += float64(x[i] * y[i])
	}
	return float32(sum)
}

func (portableInt8) round(dst tensor.Tensor, src matrix, _ []float32) {
	dst.Quantize(tensor.Tensor{DType: src.dtype, Shape: dst.Shape, Data: src.data})
}

func (portableInt8) quantize(dst tokens, src matrix, group int, buffer []float32) {
	row := buffer[:src.cols]
	for i := range src.rows {
		src.dtype.Decode(row, src.row(i))
		tensor.Rotate(row, group)
		dst.scales[i] = tensor.QuantizeRow(dst.words.row(i), row)
	}
}

func (portableInt8) pack(panels []byte, w matrix) {
	clear(panels)
	for i := range w.rows {
		copy(panels[i*roundUp(w.cols, 4):], w.row(i))
	}
}

func (portableInt8) multiply(sums, x matrix, panels []byte, accumulate bool, _ matrix) {
	for row := range sums.rows {
		levels, out := x.row(row), tensor.Floats(sums.row(row))
		for col := range out {
			sum := dotBytes(levels, panels[col*len(levels):])
			if accumulate {
				sum += int32(math.Float32bits(out[col]))
			}
			out[col] = math.Float32frombits(uint32(sum))
		}
	}
}

func (portableInt8) dotLevels(sums, x, w matrix) {
	sums.fill(func(row, col int) float32 { return math.Float32frombits(uint32(dotBytes(w.row(col), x.row(row)))) })
}

func dotBytes(x, y []byte) (sum int32) {
	for i, level := range x {
		sum += int32(int8(level)) * int32(int8(y[i]))
	}
	return sum
}

func (portableInt8) restore(dst, sums matrix, x tokens, scales, bias matrix) {
	dst.fill(func(row, col int) float32 {
		y := float32(float32(int32(math.Float32bits(sums.at(row, col)))) * x.scales[row] * scales.at(0, col))
		if !bias.absent() {
			y += bias.at(0, col)
		}
		return y
	})
}
