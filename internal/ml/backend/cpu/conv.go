package cpu

import (
	"context"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// convPixels is the number of output pixels in a task: enough to repay reading the
// weights, and few enough that their inputs stay in the L2 cache beside them.
const convPixels = 192

// A convolution is a sum of matrix products, one for each line of its kernel. With channels
// last, the pixels under a line lie together, so gathering a product's rows is plain copying.
// Lines that meet only the zeros before the first frame are skipped, which makes a causal
// 3x3x3 convolution of an image cost what a 3x3 one does.
type convolution struct {
	graph.Conv3D
	out, x, w tensor.Tensor
	// It fills every so many rows and columns of out's frames, starting at the first pixel.
	every, first int
}

func (c *convolution) width() int { return c.out.Shape[2] / c.every }

// A line is the taps of the kernel at one offset in time and in height.
type line struct{ t, y int }

func (e engine) convolve(ctx context.Context, c *convolution, bias tensor.Tensor) error {
	if c.suitsWinograd(e.tile()) {
		return e.winograd(ctx, c, bias)
	}
	return e.convolveByLines(ctx, c, bias)
}

func (e engine) convolveByLines(ctx context.Context, c *convolution, bias tensor.Tensor) error {
	out, w, t := c.out, c.w, e.tile()
	lines, depth, channels := c.lines(), w.Shape[4]*w.Shape[1], w.Shape[0]

	packed := e.shared.take(len(lines) * t.panelBytes(depth, channels))
	groups := split{channels, t.cols}
	err := e.parallel(ctx, len(lines)*groups.count(), func(wk *worker, task int) {
		group := groups.piece(task % groups.count())
		weights := c.weights(&wk.factor, lines[task/groups.count()], group)
		e.packTransposed(t.panels(packed, task, depth, group.len()), weights)
	})
	if err != nil {
		return err
	}

	pixels := evenSplit(out.Shape[1]/c.every*c.width(), convPixels, t.rows)
	return e.parallel(ctx, out.Shape[0]*pixels.count(), func(wk *worker, task int) {
		frame, p := task/pixels.count(), pixels.piece(task%pixels.count())
		sums := t.sums(&wk.sums, p.len(), channels)
		clear(sums.data)
		for i, l := range lines {
			if from, ok := c.source(0, frame, l.t); ok && wk.mayGoOn(ctx) {
				e.multiply(sums, c.inputs(&wk.factor, from, l, p), t.panels(packed, i, depth, channels), true)
			}
		}
		for from := p.from; from < p.to; {
			dst := c.results(frame, span{from, p.to})
			e.finish(dst, sums.rowSpan(span{from - p.from, from - p.from + dst.rows}), bias, span{0, channels})
			from += dst.rows
		}
	})
}

// results returns where some pixels go in out, as far as they lie in one row of the picture.
func (c *convolution) results(frame int, pixels span) matrix {
	y, x := pixels.from/c.width(), pixels.from%c.width()
	at := c.first + (frame*c.out.Shape[1]+y*c.every)*c.out.Shape[2] + x*c.every
	m := rowsOf(c.out).rowSpan(span{at, at + min(pixels.len(), c.width()-x)})
	m.stride *= c.every
	return m
}

// source returns the input index that a tap reads for an output index, and whether it is inside x.
func (c *convolution) source(axis, index, tap int) (int, bool) {
	i := index*c.Stride[axis] + tap - c.Pad[axis][0]
	return i, 0 <= i && i < c.x.Shape[axis]
}

// timeTaps lists the kernel's frames that meet the input in at least one frame of the result.
func (c *convolution) timeTaps() (taps []int) {
	for t := range c.w.Shape[2] {
		for frame := range c.out.Shape[0] {
			if _, inside := c.source(0, frame, t); inside {
				taps = append(taps, t)
				break
			}
		}
	}
	return taps
}

// lines lists those of the kernel's frames that meet the input.
func (c *convolution) lines() (lines []line) {
	for _, t := range c.timeTaps() {
		for y := range c.w.Shape[3] {
			lines = append(lines, line{t, y})
		}
	}
	return lines
}

// weights gathers a line's weights as [channels, kw·in] from w [out, in, kt, kh, kw].
func (c *convolution) weights(s *store, l line, channels span) matrix {
	in, kw, taps := c.w.Shape[1], c.w.Shape[4], c.w.Shape[2:].Len()
	size, first := c.w.DType.Size(), (l.t*c.w.Shape[3]+l.y)*kw
	m := dense(s.take(channels.len()*kw*in*size), c.w.DType, channels.len(), kw*in)
	for row := range m.rows {
		for tap := range kw {
			dst, src := m.row(row)[tap*in*size:][:in*size], c.w.Data[((channels.from+row)*in*taps+first+tap)*size:]
			gather(dst, src, size, taps)
		}
	}
	return m
}

// gather fills dst with every stride-th element of src.
func gather(dst, src []byte, size, stride int) {
	for i := 0; i < len(dst); i += size {
		if size == 2 {
			*(*[2]byte)(dst[i:]) = [2]byte(src[i*stride:])
		} else {
			*(*[4]byte)(dst[i:]) = [4]byte(src[i*stride:])
		}
	}
}

// inputs gathers what lies under a line for some output pixels, as [pixels, kw·in].
func (c *convolution) inputs(s *store, frame int, l line, pixels span) matrix {
	height, width, kw, outWidth := c.x.Shape[1], c.x.Shape[2], c.w.Shape[4], c.width()
	pixel := c.x.Shape[3] * c.x.DType.Size()
	m := dense(s.take(pixels.len()*kw*pixel), c.x.DType, pixels.len(), kw*c.x.Shape[3])
	rest := m.data
	for outY := pixels.from / outWidth; len(rest) > 0; outY++ {
		y, inside := c.source(1, outY, l.y)
		start := (frame*height + y) * width
		for outX := max(pixels.from-outY*outWidth, 0); outX < outWidth && len(rest) > 0; outX++ {
			left, _ := c.source(2, outX, 0)
			from, to := max(left, 0), min(left+kw, width)
			if !inside || to-from < kw {
				clear(rest[:kw*pixel])
			}
			if inside && from < to {
				copy(rest[(from-left)*pixel:], c.x.Data[(start+from)*pixel:(start+to)*pixel])
			}
			rest = rest[kw*pixel:]
		}
	}
	return m
}
