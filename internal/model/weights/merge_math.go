package weights

import (
	"math"
	"slices"

	"cosmos/internal/ml/tensor"
)

// kronecker returns the matrix whose block (i, j) is a[i, j] × b.
func kronecker(a, b tensor.Tensor) tensor.Tensor {
	out := make([]float32, 0, a.Shape.Len()*b.Shape.Len())
	for left := range slices.Chunk(a.Floats(), a.Shape[1]) {
		for right := range slices.Chunk(b.Floats(), b.Shape[1]) {
			for _, x := range left {
				for _, y := range right {
					out = append(out, x*y)
				}
			}
		}
	}
	return tensor.Of(out, a.Shape[0]*b.Shape[0], a.Shape[1]*b.Shape[1])
}

// rescale gives the rows of a float32 matrix the lengths, or its columns if their shape is [1, columns].
func rescale(matrix, lengths tensor.Tensor) {
	values, cols := matrix.Floats(), matrix.Shape[1]
	perRow, perCol := 1, 0 // the steps through lengths
	if slices.Equal(lengths.Shape, tensor.Shape{1, cols}) {
		perRow, perCol = 0, 1
	}
	factors := make([]float64, lengths.Shape.Len())
	for r := range matrix.Shape[0] {
		for c, x := range values[r*cols:][:cols] {
			factors[r*perRow+c*perCol] += float64(x) * float64(x)
		}
	}
	const epsilon = 0x1p-23 // as in LyCORIS; it keeps a row of zeros finite
	for i, length := range lengths.Floats() {
		factors[i] = float64(length) / (math.Sqrt(factors[i]) + epsilon)
	}
	for r := range matrix.Shape[0] {
		for c := range cols {
			values[r*cols+c] *= float32(factors[r*perRow+c*perCol])
		}
	}
}

// addDiff returns weight + scale × diff in float32.
func addDiff(weight, diff tensor.Tensor, scale float64) tensor.Tensor {
	sum := slices.Clone(weight.Floats())
	for i, d := range diff.Floats() {
		sum[i] += float32(scale) * d
	}
	return tensor.Of(sum, weight.Shape...)
}

// The product is computed a band of rows and a panel of columns at a time.
const band, panel = 8, 64

// addProduct returns weight + scale × up · down in float32.
func addProduct(weight, up, down tensor.Tensor, scale float64, threads int) tensor.Tensor {
	rows, cols, rank := weight.Shape[0], weight.Shape[1], down.Shape[0]
	factors, panels := slices.Clone(up.Floats()), toPanels(down)
	for i := range factors {
		factors[i] *= float32(scale)
	}
	out := tensor.New(tensor.F32, rows, cols)
	inParallel(threads, rows, band, func(from, to int) {
		dst := out.Slice(from, to).Floats()
		weight.Slice(from, to).Decode(dst)
		for col := 0; col < cols; col += panel {
			width, basis := min(panel, cols-col), panels[col*rank:][:panel*rank]
			for row := range to - from {
				addRows(dst[row*cols+col:][:width], factors[(from+row)*rank:][:rank], basis)
			}
		}
	})
	return out
}

// toPanels reorders a matrix to [panels, rank, panel], padded with zeros. In place,
// a panel's rows would lie a power of two apart and evict each other from the cache.
func toPanels(down tensor.Tensor) []float32 {
	rank, cols, values := down.Shape[0], down.Shape[1], down.Floats()
	panels := make([]float32, (cols+panel-1)/panel*panel*rank)
	for r := range rank {
		row := values[r*cols:][:cols]
		for col := 0; col < cols; col += panel {
			copy(panels[col*rank+r*panel:][:panel], row[col:])
		}
	}
	return panels
}

// addRowsGo adds to dst the rows of a panel, each times its factor.
// It sums them first, so that the weight is rounded once.
func addRowsGo(dst, factors, rows []float32) {
	for j := 0; j < len(dst); j += 4 {
		var s0, s1, s2, s3 float32
		for r, f := range factors {
			x := (*[4]float32)(rows[r*panel+j:])
			s0, s1, s2, s3 = s0+f*x[0], s1+f*x[1], s2+f*x[2], s3+f*x[3]
		}
		sums := [...]float32{s0, s1, s2, s3}
		for k := range min(4, len(dst)-j) {
			dst[j+k] += sums[k]
		}
	}
}
