package cpu

import (
	"context"
	"slices"

	"cosmos/internal/ml/tensor"
)

// A 3x3 convolution in float32 takes a quarter of the multiplications by Winograd's F(4x4, 3x3) (Lavin and Gray 2016).
// A square of 4x4 results is Aᵀ[(G·w·Gᵀ) ⊙ (Bᵀ·x·B)]A, where x is the 6x6 pixels around it. Summed over
// the input's channels and the kernel's frames, each of the 36 points of ⊙ is a matrix product.
const (
	squareOut, squareIn = 4, 6
	points              = squareIn * squareIn
)

const (
	runSquares   = 8        // whose pixels are gathered at once
	taskSquares  = 128      // that share one reading of the weights
	taskBytes    = 4 << 20  // of their transformed pixels
	weightsBytes = 32 << 20 // of transformed weights, unless one tile's columns need more
)

// The matrices interpolate at 0, ±pa, ±pb and ∞. These round less than the usual ±1 and ±2.
const (
	pa, pb     = 5. / 8, 3. / 2
	aa, bb     = pa * pa, pb * pb
	n0, na, nb = aa * bb, 2 * aa * (aa - bb), 2 * bb * (bb - aa)
)

var (
	winogradBT = rowsOf(tensor.Of([]float32{
		n0, 0, -aa - bb, 0, 1, 0,
		0, -pa * bb, -bb, pa, 1, 0,
		0, pa * bb, -bb, -pa, 1, 0,
		0, -pb * aa, -aa, pb, 1, 0,
		0, pb * aa, -aa, -pb, 1, 0,
		0, n0, 0, -aa - bb, 0, 1,
	}, squareIn, squareIn))
	winogradG = rowsOf(tensor.Of([]float32{
		1 / n0, 0, 0,
		1 / na, pa / na, aa / na,
		1 / na, -pa / na, aa / na,
		1 / nb, pb / nb, bb / nb,
		1 / nb, -pb / nb, bb / nb,
		0, 0, 1,
	}, squareIn, 3))
	winogradAT = rowsOf(tensor.Of([]float32{
		1, 1, 1, 1, 1, 0,
		0, pa, -pa, pb, -pb, 0,
		0, aa, aa, bb, bb, 0,
		0, aa * pa, -aa * pa, bb * pb, -bb * pb, 1,
	}, squareOut, squareIn))
)

// squares is a square of float32 matrices of one shape: the first, and the elements from one to the next.
type squares struct {
	matrix
	down, right int
}

// at returns one of the matrices.
func (s squares) at(y, x int) matrix {
	m := s.matrix
	m.data = m.data[4*(y*s.down+x*s.right):]
	return m
}

func (s squares) point(i int) matrix { return s.at(i/squareIn, i%squareIn) }

func (s squares) some(rows span) squares { return squares{s.rowSpan(rows), s.down, s.right} }

// planes returns a matrix in s for each point, with room for whole tiles.
func (t tile) planes(s *store, rows, cols int) squares {
	stride := roundUp(cols, t.cols)
	size := roundUp(rows, t.rows)*stride + 16 // an odd cache line, as in [tile.sums]
	return squares{matrix{s.take(4 * points * size), tensor.F32, rows, cols, stride}, squareIn * size, size}
}

// A run is squares that lie side by side: their places among a task's, and their first result's frame, row and column.
type run struct {
	span
	frame, y, x int
}

// pixels returns room in s for the pixels of a run's squares of some side, both as lines of the picture and as squares.
func (r run) pixels(s *store, side, channels int) (lines []matrix, _ squares) {
	width := squareOut*(r.len()-1) + side
	all := dense(s.take(4*side*width*channels), tensor.F32, side*width, channels)
	for y := range side {
		lines = append(lines, all.rowSpan(span{y * width, (y + 1) * width}))
	}
	return lines, squares{matrix{all.data, tensor.F32, r.len(), channels, squareOut * channels}, width * channels, channels}
}

// grid returns the number of squares down and across a frame of the result.
func (c *convolution) grid() (down, across int) {
	return ceilDiv(c.out.Shape[1], squareOut), ceilDiv(c.out.Shape[2], squareOut)
}

// runs cuts some squares of a frame into runs.
func (c *convolution) runs(frame int, s span) (all []run) {
	_, across := c.grid()
	for i := s.from; i < s.to; {
		n := min(runSquares, across-i%across, s.to-i)
		all = append(all, run{span{i - s.from, i - s.from + n}, frame, i / across * squareOut, i % across * squareOut})
		i += n
	}
	return all
}

// suitsWinograd reports whether c is 3x3 with no stride, and has the channels and the pixels to repay the transforms.
func (c *convolution) suitsWinograd(t tile) bool {
	down, across := c.grid()
	return t.operand == tensor.F32 && slices.Equal(c.w.Shape[3:], []int{3, 3}) && c.Stride[1] == 1 && c.Stride[2] == 1 &&
		min(c.w.Shape[0], c.w.Shape[1]) >= 32 && down*across >= 32
}

func (e engine) winograd(ctx context.Context, c *convolution, bias tensor.Tensor) error {
	t, taps, in := e.tile(), c.timeTaps(), c.w.Shape[1]
	down, across := c.grid()
	most := min(taskSquares, taskBytes/(4*points*in), ceilDiv(down*across*c.out.Shape[0], len(e.workers)))
	tasks := evenSplit(down*across, max(most, 4*t.rows), t.rows)
	groups := evenSplit(c.w.Shape[0], weightsBytes/(4*len(taps)*points*in), t.cols)

	for g := range groups.count() {
		channels := groups.piece(g)
		weights, err := e.transformWeights(ctx, c, taps, channels)
		if err != nil {
			return err
		}
		err = e.parallel(ctx, c.out.Shape[0]*tasks.count(), func(wk *worker, task int) {
			frame, s := task%c.out.Shape[0], tasks.piece(task/c.out.Shape[0])
			runs, inputs, sums := c.runs(frame, s), t.planes(&wk.factor, s.len(), in), t.planes(&wk.sums, s.len(), channels.len())
			started := false
			for i, tap := range taps {
				from, inside := c.source(0, frame, tap)
				if !inside || !wk.mayGoOn(ctx) {
					continue
				}
				for _, r := range runs {
					e.transform(inputs.some(r.span), e.gatherRun(&wk.rows, c, from, r), winogradBT)
				}
				for p := range points {
					e.multiply(sums.point(p), inputs.point(p), t.panels(weights, i*points+p, in, channels.len()), started)
				}
				started = true
			}
			if !started {
				clear(sums.data)
			}
			for _, r := range runs {
				e.finishRun(&wk.rows, c, r, sums.some(r.span), bias, channels)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// transformWeights returns the panels of G·w·Gᵀ for some output channels, for each tap in time and each point.
func (e engine) transformWeights(ctx context.Context, c *convolution, taps []int, channels span) ([]byte, error) {
	t, in := e.tile(), c.w.Shape[1]
	size, groups := t.panelBytes(in, channels.len()), split{channels.len(), t.cols}
	packed := e.shared.take(len(taps) * points * size)
	return packed, e.parallel(ctx, len(taps)*groups.count(), func(wk *worker, task int) {
		i, g := task%len(taps), groups.piece(task/len(taps))
		lines := dense(wk.rows.take(4*3*g.len()*3*in), tensor.F32, 3*g.len(), 3*in)
		for y := range 3 {
			line := c.weights(&wk.factor, line{taps[i], y}, span{channels.from + g.from, channels.from + g.to})
			e.convert(lines.rowSpan(span{y * g.len(), (y + 1) * g.len()}), line)
		}
		transformed := t.planes(&wk.sums, g.len(), in)
		e.transform(transformed, squares{lines.block(span{0, g.len()}, span{0, in}), g.len() * 3 * in, in}, winogradG)
		for p := range points {
			e.packTransposed(t.panels(packed[(i*points+p)*size+t.panelBytes(in, g.from):], 0, in, g.len()), transformed.point(p))
		}
	})
}

// gatherRun copies the pixels around a run's squares from a frame of x, with zeros outside it.
func (e engine) gatherRun(s *store, c *convolution, frame int, r run) squares {
	height, width := c.x.Shape[1], c.x.Shape[2]
	lines, all := r.pixels(s, squareIn, c.x.Shape[3])
	left, _ := c.source(2, r.x, 0)
	for i, line := range lines {
		y, inside := c.source(1, r.y, i)
		from, to := max(left, 0), min(left+line.rows, width)
		if !inside || to-from < line.rows {
			clear(line.data[:4*line.rows*line.cols])
		}
		if start := (frame*height + y) * width; inside && from < to {
			e.convert(line.rowSpan(span{from - left, to - left}), rowsOf(c.x).rowSpan(span{start + from, start + to}))
		}
	}
	return all
}

// finishRun turns a run's sums into pixels, and stores those that lie inside out.
func (e engine) finishRun(s *store, c *convolution, r run, sums squares, bias tensor.Tensor, channels span) {
	height, width := c.out.Shape[1], c.out.Shape[2]
	lines, all := r.pixels(s, squareOut, channels.len())
	e.transform(all, sums, winogradAT)
	for i, line := range lines[:min(squareOut, height-r.y)] {
		start, n := (r.frame*height+r.y+i)*width+r.x, min(line.rows, width-r.x)
		e.finish(rowsOf(c.out).block(span{start, start + n}, channels), line.rowSpan(span{0, n}), bias, channels)
	}
}
