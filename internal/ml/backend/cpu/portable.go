package cpu

import (
	"math"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// portable is the kernels in plain Go, for builds without cgo and processors with neither AVX2 nor NEON.
type portable struct{}

const (
	portableRows, portableCols = 2, 4 // eight sums and their factors fit sixteen registers
	portableSteps              = 256
)

func (portable) tile() tile { return tile{portableRows, portableCols, 1, tensor.F32} }

func (m matrix) at(row, col int) float32 {
	var x [1]float32
	m.dtype.Decode(x[:], m.data[(row*m.stride+col)*m.dtype.Size():])
	return x[0]
}

func (m matrix) set(row, col int, x float32) {
	m.dtype.Encode(m.data[(row*m.stride+col)*m.dtype.Size():], []float32{x})
}

// fill sets each element of m.
func (m matrix) fill(f func(row, col int) float32) {
	for row := range m.rows {
		for col := range m.cols {
			m.set(row, col, f(row, col))
		}
	}
}

func (portable) packTransposed(b panels, src matrix) { fillPanels(b, src.at) }

func fillPanels(b panels, at func(col, step int) float32) {
	words := tensor.Floats(b.data)
	clear(words)
	for col := range b.cols {
		for step := range b.depth {
			words[(col/portableCols*b.depth+step)*portableCols+col%portableCols] = at(col, step)
		}
	}
}

func (portable) multiply(c, a matrix, b panels, accumulate bool) {
	sums, words := tensor.Floats(c.data), tensor.Floats(b.data)
	for from := 0; from < b.depth; from += portableSteps {
		steps := min(portableSteps, b.depth-from)
		for row := 0; row < c.rows; row += portableRows {
			var left [portableRows][portableSteps]float32
			for r := range min(portableRows, c.rows-row) {
				a.dtype.Decode(left[r][:steps], a.row(row + r)[from*a.dtype.Size():])
			}
			for col := 0; col < c.cols; col += portableCols {
				product := multiplyTile(left[0][:steps], left[1][:steps], words[col*b.depth+from*portableCols:][:steps*portableCols])
				for i, x := range product {
					sum := &sums[(row+i/portableCols)*c.stride+col+i%portableCols]
					if accumulate || from > 0 {
						x += *sum
					}
					*sum = x
				}
			}
		}
	}
}

func multiplyTile(upper, lower, panel []float32) [portableRows * portableCols]float32 {
	var s0, s1, s2, s3, t0, t1, t2, t3 float32
	for step := 0; len(panel) >= portableCols; step, panel = step+1, panel[portableCols:] {
		s, t := upper[step], lower[step]
		s0, s1, s2, s3 = s0+s*panel[0], s1+s*panel[1], s2+s*panel[2], s3+s*panel[3]
		t0, t1, t2, t3 = t0+t*panel[0], t1+t*panel[1], t2+t*panel[2], t3+t*panel[3]
	}
	return [...]float32{s0, s1, s2, s3, t0, t1, t2, t3}
}

func exp(x float32) float32 { return float32(math.Exp(float64(x))) }

func (portable) convert(dst, src matrix) { dst.fill(src.at) }

func (portable) activate(dst, src matrix, f graph.Activation) {
	dst.fill(func(row, col int) float32 {
		switch x := src.at(row, col); f {
		case graph.SiLU:
			return x / (1 + exp(-x))
		case graph.GELU:
			return x * float32(math.Erfc(float64(-x)/math.Sqrt2)) / 2
		case graph.GELUTanh:
			return x / (1 + exp(-x*(1.59576912+0.0713548163*x*x)))
		case graph.ReLU2:
			return max(x, 0) * max(x, 0)
		default:
			return max(x, 0)
		}
	})
}

func (portable) add(dst, x, y, gate matrix) {
	dst.fill(func(row, col int) float32 {
		if gate.absent() {
			return x.at(row, col) + y.at(row, col)
		}
		return x.at(row, col) + gate.at(row, col)*y.at(row, col)
	})
}

func (portable) mul(dst, x, y matrix) {
	dst.fill(func(row, col int) float32 { return x.at(row, col) * y.at(row, col) })
}

func (portable) normalize(dst, src, gain, shift matrix, eps float32) {
	var mean, factor float32
	dst.fill(func(row, col int) float32 {
		if col == 0 {
			mean, factor = moments(src, row, !shift.absent(), eps)
		}
		x := (src.at(row, col) - mean) * factor
		if shift.absent() {
			return x * gain.at(row, col)
		}
		return x*(1+gain.at(row, col)) + shift.at(row, col)
	})
}

// moments returns what to subtract from a row, and then what to multiply it by, to normalise it.
func moments(m matrix, row int, centre bool, eps float32) (mean, factor float32) {
	var sum, squares float64
	for col := 0; centre && col < m.cols; col++ {
		sum += float64(m.at(row, col))
	}
	mean = float32(sum / float64(m.cols))
	for col := range m.cols {
		x := float64(m.at(row, col) - mean)
		squares += x * x
	}
	return mean, float32(1 / math.Sqrt(squares/float64(m.cols)+float64(eps)))
}

func (portable) rotate(dst, src, cos, sin matrix) {
	half := cos.cols
	dst.fill(func(row, col int) float32 {
		c, s := cos.at(row, col%half), sin.at(row, col%half)
		if col/half%2 == 0 {
			return src.at(row, col)*c - src.at(row, col+half)*s
		}
		return src.at(row, col)*c + src.at(row, col-half)*s
	})
}
