package cpu

import (
	"context"

	"cosmos/internal/ml/tensor"
)

// int8Kernels is the arithmetic of one instruction set on quantized matrices. A buffer has room for a row, in whole chunks.
type int8Kernels interface {
	tile() int8Tile

	// widen sets dst to the values of src, which has a quantized format.
	widen(dst matrix, src tensor.Tensor, buffer []float32)
	// rotate sets the float32 dst to the rows of src after [tensor.Rotate]. It writes whole vectors.
	rotate(dst, src matrix, group int)
	// dot sets the float32 dst to x·wᵀ, for w in any format, but leaves w's rotation in. x is float32, with
	// room for [thinRows] rows, which are padded with zeros to whole chunks.
	dot(dst, x matrix, w tensor.Tensor)
	// round is [tensor.Tensor.Quantize].
	round(dst tensor.Tensor, src matrix, buffer []float32)

	// quantize fills dst with the rows of src, rotated and rounded.
	quantize(dst tokens, src matrix, group int, buffer []float32)
	// pack fills panels from the levels w [cols, depth], and pads them to whole tiles and chunks.
	pack(panels []byte, w matrix)
	// multiply sets the int32 sums to x·wᵀ for the packed w, or adds that to them. It writes whole tiles.
	// It prefetches next, which is absent or has the shape of sums.
	multiply(sums, x matrix, panels []byte, accumulate bool, next matrix)
	// dotLevels is multiply for [thinRows] rows at most, and the levels w [cols, depth] where they lie.
	dotLevels(sums, x, w matrix)
	// restore sets dst to the sums times both their scales, plus a bias if there is one.
	restore(dst, sums matrix, x tokens, scales, bias matrix)
}

// An int8Tile is a [tile] whose words each hold a few levels.
type int8Tile struct {
	tile
	levels int // in a word
}

// chunk returns the levels in a vector.
func (t int8Tile) chunk() int { return t.lanes * t.levels }

// tokens are the left-hand factor of a product.
type tokens struct {
	words  matrix // the levels, with rows of whole chunks, and room for whole tiles
	scales []float32
	totals []float32 // each row's sum of levels, as the bits of an int32, for kernels that make the weights unsigned
}

func (t int8Tile) tokens(s *store, rows, depth int) tokens {
	words := roundUp(depth, t.chunk()) / t.levels
	stride := roundUp(words, 32) + 16 // an odd number of cache lines, as in [tile.sums]
	size := 4 * roundUp(rows, t.rows) * stride
	data := s.take(size + 8*rows)
	rest := tensor.Floats(data[size:])
	return tokens{matrix{data[:size], tensor.F32, rows, words, stride}, rest[:rows], rest[rows:]}
}

func (x tokens) rowSpan(s span) tokens {
	return tokens{x.words.rowSpan(s), x.scales[s.from:s.to], x.totals[s.from:s.to]}
}

// A task of linearInt8 packs as many bytes of weights as one of linear does, but at a greater depth,
// so that most sums are finished while they are in the cache.
const (
	int8Steps = 1024 // words of depth in a block
	int8Tiles = 8    // tiles of rows that are multiplied and then restored
)

func (e engine) linearInt8(ctx context.Context, group int, out, x, w, scales matrix, bias tensor.Tensor) error {
	if out.rows <= thinRows {
		return e.thinLinearInt8(ctx, group, out, x, w, scales, bias)
	}
	k, t := e.int8, e.int8.tile()
	rows, depths := evenSplit(out.rows, blockRows, t.rows), evenSplit(x.cols, int8Steps*t.levels, t.chunk())
	most := blockSteps * blockVectors * t.chunk() / max(depths.size, blockSteps*t.levels)
	cols := e.taper(out.cols, 1, max(most/t.cols, 1)*t.cols, t.cols, t.cols)

	for i := range rows.count() {
		r := rows.piece(i)
		all := t.tokens(&e.shared, r.len(), x.cols)
		_ = e.eachRow(ctx, r.len(), x.cols, func(s span, buffer []float32) { // the next call reports that ctx has ended
			k.quantize(all.rowSpan(s), x.rowSpan(r).rowSpan(s), group, buffer)
		})
		err := e.parallel(ctx, len(cols), func(wk *worker, task int) {
			c, bands := cols[task], split{r.len(), int8Tiles * t.rows}
			sums := t.sums(&wk.sums, r.len(), c.len())
			for j := range depths.count() {
				d := depths.piece(j)
				words := span{d.from / t.levels, roundUp(d.to, t.chunk()) / t.levels}
				panels := wk.factor.take(t.panelBytes(words.len(), c.len()))
				k.pack(panels, w.block(c, d))
				for n := 0; n < bands.count() && wk.mayGoOn(ctx); n++ {
					band := bands.piece(n)
					part := sums.rowSpan(band)
					if depths.count() == 1 { // no sum outlasts its band
						part = sums.rowSpan(span{0, band.len()})
					}
					var dst matrix
					if j == depths.count()-1 {
						dst = out.rowSpan(r).block(band, c)
					}
					k.multiply(part, all.words.block(band, words), panels, j > 0, dst)
					if !dst.absent() {
						e.restore(dst, part, all.rowSpan(band), scales, bias, c)
					}
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// restore is [engine.finish] for sums of levels.
func (e engine) restore(dst, sums matrix, x tokens, scales matrix, bias tensor.Tensor, cols span) {
	var b matrix
	if bias.Data != nil {
		b = cols.of(bias)
	}
	e.int8.restore(dst, sums, x, scales.block(span{0, 1}, cols), b)
	e.applyEpilogue(dst)
}

// buffer returns room for a row, in whole chunks of any kind.
func (w *worker) buffer(width int) []float32 {
	const longestChunk = 64
	return tensor.Floats(w.rows.take(4 * roundUp(width, longestChunk)))
}

// eachRow is [team.rows] for work that needs a buffer for a row.
func (t *team) eachRow(ctx context.Context, count, width int, do func(rows span, buffer []float32)) error {
	pieces := evenSplit(count, grain/width, 1)
	return t.parallel(ctx, pieces.count(), func(wk *worker, i int) { do(pieces.piece(i), wk.buffer(width)) })
}

// widen returns a quantized weight in a floating-point format. It is valid until the next call.
func (e engine) widen(ctx context.Context, w tensor.Tensor, as tensor.DType) tensor.Tensor {
	wide := tensor.Tensor{DType: as, Shape: w.Shape, Data: e.widened.take(as.Bytes(w.Shape.Len()))}
	_ = e.eachRow(ctx, w.Shape[0], w.Shape[1], func(s span, buffer []float32) { // the product reports that ctx has ended
		e.int8.widen(rowsOf(wide).rowSpan(s), w.Slice(s.from, s.to), buffer)
	})
	return wide
}

// Round implements [backend.Rounder].
func (d *Device) Round(dst, src tensor.Tensor) {
	ctx, e := context.Background(), engine{team: d.team, int8: d.set.int8}
	if src.DType.Quantized() {
		src = e.widen(ctx, src, tensor.F32)
	}
	_ = e.eachRow(ctx, dst.Shape[0], dst.Shape[1], func(s span, buffer []float32) {
		e.int8.round(dst.Slice(s.from, s.to), rowsOf(src).rowSpan(s), buffer)
	})
}
