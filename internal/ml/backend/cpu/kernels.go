package cpu

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// kernels is the arithmetic of one instruction set. Each call runs on the calling thread.
// Operands may have any format, and results float32 or bf16, unless stated.
type kernels interface {
	tile() tile

	// packTransposed fills b from src [cols, depth].
	packTransposed(b panels, src matrix)

	// multiply sets the float32 c to a·b, or adds that to it. It writes whole tiles,
	// so c must have room for them: see [tile.sums].
	multiply(c, a matrix, b panels, accumulate bool)

	// sumStrips packs s as a left-hand factor. Like the next three, it needs a float32 operand.
	sumStrips(strips []byte, s blockSum)
	// sumPanels fills b from s [cols, depth].
	sumPanels(b panels, s blockSum)
	// multiplyInto adds strips·b to each term of the float32 c, with the term's sign. It prefetches next.
	multiplyInto(c blockSum, strips []byte, b panels, next blockSum)
	// transform sets each square of dst to by·src·byᵀ, where by is one of Winograd's three matrices.
	transform(dst, src squares, by matrix)

	// packBlock fills b from keys and values [b.count, dim].
	packBlock(b keyBlock, keys, values matrix)
	// attend takes one more block into s, with the scores queries·keysᵀ·scale + bias.
	// Query i sees only the block's first seen + i keys; if that hides any, there is no bias.
	attend(s softmax, queries panels, b keyBlock, bias matrix, scale float32, seen int)
	// conclude sets dst [queries, dim] to the attention over the blocks that s has taken.
	conclude(dst matrix, s softmax)
	// attendOne sets s to the state of each head of one query [heads, dim] after keys and values [count, groups·dim].
	// Here s.sums is [heads, dim], and s.scores has room for each head's scores, in whole vectors.
	attendOne(s softmax, query, keys, values matrix, scale float32)

	// convert sets dst to src.
	convert(dst, src matrix)
	// activate sets dst to f(src).
	activate(dst, src matrix, f graph.Activation)
	// add sets dst to x + y, or to x + gate·y if there is a gate.
	add(dst, x, y, gate matrix)
	// mul sets dst to x·y, element by element.
	mul(dst, x, y matrix)
	// normalize sets each row to rmsnorm(src)·gain or, if there is a shift,
	// to layernorm(src)·(1 + gain) + shift.
	normalize(dst, src, gain, shift matrix, eps float32)
	// rotate applies RoPE to rows of whole heads, each twice as wide as cos and sin.
	rotate(dst, src, cos, sin matrix)
}

// A tile is the block of a product that a microkernel holds in registers.
type tile struct {
	rows, cols int
	lanes      int          // words in a vector
	operand    tensor.DType // what the factors are rounded to
}

// A matrix is a view of rows that lie stride elements apart. With a stride of 0, one row
// serves for all. The zero matrix stands for an absent operand.
type matrix struct {
	data               []byte
	dtype              tensor.DType
	rows, cols, stride int
}

// dense views data as rows with no gaps between them.
func dense(data []byte, dtype tensor.DType, rows, cols int) matrix {
	return matrix{data[:rows*cols*dtype.Size()], dtype, rows, cols, cols}
}

// rowsOf views t as rows of its last axis.
func rowsOf(t tensor.Tensor) matrix {
	return dense(t.Data, t.DType, t.Shape.Len()/t.Shape.Last(), t.Shape.Last())
}

func (m matrix) absent() bool { return m.data == nil }

// block returns a part of m.
func (m matrix) block(rows, cols span) matrix {
	if m.absent() {
		return m
	}
	return matrix{m.data[(rows.from*m.stride+cols.from)*m.dtype.Size():], m.dtype, rows.len(), cols.len(), m.stride}
}

func (m matrix) rowSpan(rows span) matrix { return m.block(rows, span{0, m.cols}) }

// repeat returns row i of m, for every row.
func (m matrix) repeat(i int) matrix {
	m = m.rowSpan(span{i, i + 1})
	m.stride = 0
	return m
}

func (m matrix) row(i int) []byte {
	return m.data[i*m.stride*m.dtype.Size():][:m.cols*m.dtype.Size()]
}

// panels is the right-hand factor of a product, [depth, cols], in the order in which the
// microkernel reads it: [cols / tile.cols][steps][tile.cols] words of 32 bits, padded with
// zeros. A word is one float32, or the two bf16 values of consecutive depths.
type panels struct {
	data        []byte
	depth, cols int
}

// panelBytes returns the size of panels [depth, cols].
func (t tile) panelBytes(depth, cols int) int {
	return roundUp(depth*t.operand.Size(), 4) * roundUp(cols, t.cols)
}

// panels returns the i-th of a series of panels that lie in data.
func (t tile) panels(data []byte, i, depth, cols int) panels {
	size := t.panelBytes(depth, cols)
	return panels{data[i*size:][:size], depth, cols}
}

// stripBytes returns the size of a left-hand factor [rows, depth] that is packed beforehand:
// its rows fill whole tiles, and each row whole vectors.
func (t tile) stripBytes(rows, depth int) int {
	return roundUp(rows, t.rows) * roundUp(depth*t.operand.Size(), 4*t.lanes)
}

// sums returns a float32 matrix in s, with room for whole tiles.
func (t tile) sums(s *store, rows, cols int) matrix {
	// The extra cache line keeps the rows of a tile out of each other's cache sets.
	stride := roundUp(cols, t.cols) + 16
	return matrix{s.take(4 * roundUp(rows, t.rows) * stride), tensor.F32, rows, cols, stride}
}

// A span is the indices [from, to).
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

// of returns those elements of t as a single row.
func (s span) of(t tensor.Tensor) matrix {
	return dense(t.Data[s.from*t.DType.Size():], t.DType, 1, s.len())
}

// A split cuts length indices into pieces of one size; the last may be shorter.
type split struct{ length, size int }

// evenSplit returns pieces of nearly equal size, each a multiple of unit and about limit at most.
func evenSplit(length, limit, unit int) split {
	return split{length, roundUp(ceilDiv(length, ceilDiv(length, max(limit, 1))), unit)}
}

func (s split) count() int { return ceilDiv(s.length, s.size) }

func (s split) piece(i int) span { return span{i * s.size, min((i+1)*s.size, s.length)} }

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
