package tensor

import "math"

// RotationGroup returns the number of columns that are rotated together in a row of the given width:
// the largest power of 4, up to 256, that divides it. It is 0 if there is none.
func RotationGroup(width int) int {
	for group := 256; group > 1; group /= 4 {
		if width%group == 0 {
			return group
		}
	}
	return 0
}

// Rotate multiplies each group of values by a regular Hadamard matrix, which spreads an outlier over its group
// ("ConvRot", Huang et al. 2025). The matrix is a Kronecker power of
//
//	    ⎡ 1  1  1 −1⎤
//	½ · ⎢ 1  1 −1  1⎥
//	    ⎢ 1 −1  1  1⎥
//	    ⎣−1  1  1  1⎦
//
// It is orthogonal and its own inverse. The group is a power of 4, or 0 for no rotation.
// Every device adds in this order, and so gets the same bits.
func Rotate(values []float32, group int) {
	if group == 0 {
		return
	}
	norm := float32(1 / math.Sqrt(float64(group)))
	for x := values; len(x) >= 4; x = x[4:] {
		x[0], x[1], x[2], x[3] = butterfly(float32(x[0]*norm), float32(x[1]*norm), float32(x[2]*norm), float32(x[3]*norm))
	}
	for stride := 4; stride < group; stride *= 4 {
		for x := values; len(x) > 0; x = x[4*stride:] {
			a, b, c, d := x[:stride], x[stride:][:stride], x[2*stride:][:stride], x[3*stride:][:stride]
			for i := range a {
				a[i], b[i], c[i], d[i] = butterfly(a[i], b[i], c[i], d[i])
			}
		}
	}
}

func butterfly(a, b, c, d float32) (_, _, _, _ float32) {
	s, t, u, v := a+b, c+d, a-b, c-d
	return s + v, s - v, t + u, t - u
}

// QuantizeRow rounds each value to the nearest 127th of the largest magnitude, ties to even, and stores those
// levels as signed bytes. It returns the size of a level, which is a NaN if any value is.
func QuantizeRow(levels []byte, row []float32) (scale float32) {
	var top uint32 // compared as integers, a NaN is the largest
	for _, x := range row {
		top = max(top, math.Float32bits(x)&^(1<<31))
	}
	peak, factor := math.Float32frombits(top), float32(0)
	if peak > 1e-30 {
		factor = 127 / peak
	}
	const rounder = 0x1.8p23 // adding it leaves the nearest integer in the low bits
	levels = levels[:len(row)]
	for i, x := range row {
		levels[i] = byte(math.Float32bits(float32(x*factor) + rounder))
	}
	return peak / 127
}

// NewInt8 returns a matrix of zeros in [I8], with scales, whose rows count as rotated in the given groups.
func NewInt8(rows, cols, group int) Tensor {
	t := New(I8, rows, cols)
	t.Scales, t.Group = make([]float32, rows), group
	return t
}

// Quantize fills a tensor from [NewInt8] with the rows of src, which it rotates and then rounds.
func (t Tensor) Quantize(src Tensor) {
	row := make([]float32, t.Shape[1])
	for i := range t.Scales {
		src.Slice(i, i+1).Decode(row)
		Rotate(row, t.Group)
		t.Scales[i] = QuantizeRow(t.Data[i*len(row):], row)
	}
}
