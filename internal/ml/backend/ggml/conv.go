//go:build cgo

package ggml

import (
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/graph"
)

// A convolution is computed in bands of rows, each from a padded copy of the pixels that it reads.
type convolution struct {
	*lowering
	graph.Conv3D
	method     safety.Method
	x, w       array
	from, to   [3]int // the frames, rows and columns of the input and of the result
	kernel     [3]int
	in, out    int
	tapWeights map[span][]view // by the taps in time
}

func (l *lowering) convolve(node *graph.Value, args []array, method safety.Method) (y array) {
	x, w := node.Args[0].Shape, node.Args[1].Shape
	c := convolution{
		lowering: l, Conv3D: node.Op.(graph.Conv3D), method: method, x: args[0], w: args[1], tapWeights: map[span][]view{},
		from: [3]int(x), to: [3]int(node.Shape), kernel: [3]int(w[2:]), in: w[1], out: w[0],
	}
	for frames := (span{}); frames.end() < c.to[0]; {
		frames = span{frames.end(), 1}
		taps := c.taps(frames.from)
		for method == direct3D && frames.end() < c.to[0] && c.taps(frames.end()) == taps && c.size(frames.n+1, 1, taps) <= l.tile {
			frames.n++
		}
		rows := l.affordable(frames.n * c.to[2] * c.w.len() / c.kernel[0] * taps.n)
		for rows > 1 && c.size(frames.n, rows, taps) > l.tile {
			rows /= 2
		}
		results := make([]array, frames.n)
		for _, band := range spans(c.to[1], rows) {
			result := l.plusBias(c.band(frames, band, taps), args[2:]).as(c.out*c.to[2]*band.n, frames.n)
			for i := range results {
				results[i].add(result.part(1, span{i, 1}))
			}
		}
		for _, frame := range results {
			y.add(frame.pieces...)
		}
	}
	return y
}

// taps returns those of the kernel's frames that meet no padding for a frame of the result, and at least one.
func (c convolution) taps(frame int) span {
	first := frame*c.Stride[0] - c.Pad[0][0]
	from := min(max(-first, 0), c.kernel[0]-1)
	return span{from, max(min(c.kernel[0], c.from[0]-first)-from, 1)}
}

// reads returns the input's indices along an axis, padding included, for some of the result's and some taps.
func (c convolution) reads(axis int, s, taps span) span {
	return span{s.from*c.Stride[axis] - c.Pad[axis][0] + taps.from, (s.n-1)*c.Stride[axis] + taps.n}
}

func (c convolution) window(frames, rows, taps span) (t, y, x span) {
	return c.reads(0, frames, taps), c.reads(1, rows, span{0, c.kernel[1]}), c.reads(2, span{0, c.to[2]}, span{0, c.kernel[2]})
}

// size returns the elements of the largest tensor that a band takes.
func (c convolution) size(frames, rows int, taps span) int {
	t, y, x := c.window(span{0, frames}, span{0, rows}, taps)
	pixel := c.out
	if c.method == gathered {
		pixel = max(pixel, c.in*taps.n*c.kernel[1]*c.kernel[2], c.tile/mostRows)
	}
	return max(t.n*y.n*max(x.n, c.from[2])*c.in, frames*rows*c.to[2]*pixel)
}

// band returns some rows of some frames, as [out, pixels].
func (c convolution) band(frames, rows, taps span) view {
	t, y, x := c.window(frames, rows, taps)
	var parts []view
	if c.method == gathered {
		padded := c.filled(0, c.in, x.n, y.n, t.n)
		c.fill(padded, t, y, x)
		patches := c.patches(padded, rows.n)
		for _, w := range c.weights(taps) {
			parts = append(parts, c.product(w, patches))
		}
		return c.join(0, parts)
	}

	// ggml's convolutions take the channels first. They may compute in fp16, so the band is brought to a size of about 1.
	padded := c.filled(0, x.n, y.n, t.n, c.in)
	c.fill(padded.swap(2, 3).swap(1, 2).swap(0, 1), t, y, x)
	size := c.rootMean(c.sumRows(c.sumRows(c.unary("sqr", padded.as(x.n*y.n, t.n*c.in))).as(t.n*c.in)), padded.len())
	padded = c.binary("div", padded, size)
	for _, w := range c.weights(taps) {
		parts = append(parts, c.direct(w, padded, c.to[2]*rows.n*frames.n))
	}
	return c.binary("mul", c.dense(c.join(1, parts).swap(0, 1)), size)
}

// fill copies the input's pixels within a window to dst [in, columns, rows, frames].
func (c convolution) fill(dst view, t, y, x span) {
	within := func(s span, axis int) span {
		from := max(s.from, 0)
		return span{from, min(s.end(), c.from[axis]) - from}
	}
	frames, rows, columns := within(t, 0), within(y, 1), within(x, 2)
	for frame := frames.from; frame < frames.end() && rows.n > 0 && columns.n > 0; frame++ {
		src := c.floats(c.x, span{frame*c.from[1] + rows.from, rows.n}, c.from[2]*c.in).as(c.in, c.from[2], rows.n).part(1, columns)
		to := dst.part(3, span{frame - t.from, 1}).part(2, span{rows.from - y.from, rows.n}).part(1, span{columns.from - x.from, columns.n})
		c.copy(to, src)
	}
}

// patches returns what the kernel sees at each pixel of one frame's band, as [in·frames·kw·kh, pixels].
func (c convolution) patches(padded view, rows int) view {
	depth, area := c.in*padded.shape[3], c.kernel[1]*c.kernel[2]
	out := c.alloc(f32, depth*area, c.to[2]*rows)
	for tap := range area {
		src := padded.every(1, tap%c.kernel[2], c.Stride[2], c.to[2]).every(2, tap/c.kernel[2], c.Stride[1], rows).swap(2, 3).swap(1, 2)
		c.copy(out.as(c.in, area*padded.shape[3], c.to[2], rows).part(1, span{tap * padded.shape[3], padded.shape[3]}), src)
	}
	return out
}

// weights returns some taps in time of the filters, in parts. They are laid out as the method reads its input.
func (c convolution) weights(taps span) []view {
	if c.tapWeights[taps] != nil {
		return c.tapWeights[taps]
	}
	area, filter := c.kernel[1]*c.kernel[2], c.w.len()/c.out
	for _, channels := range spans(c.out, fit(c.tile, filter)) {
		if c.method == gathered {
			w := c.stored(c.w, channels, filter).as(area, c.kernel[0], c.in, channels.n).part(1, taps)
			c.tapWeights[taps] = append(c.tapWeights[taps], c.dense(w.swap(0, 2)).as(c.in*taps.n*area, channels.n))
		} else {
			w := c.floats(c.w, channels, filter).as(area, c.kernel[0], c.in, channels.n).part(1, taps)
			c.tapWeights[taps] = append(c.tapWeights[taps], c.dense(w))
		}
	}
	return c.tapWeights[taps]
}

// direct convolves x [columns, rows, frames, in] with w [kw·kh, taps, in, out], and returns [pixels, out].
// For one frame of the result, that is a convolution in two dimensions whose channels are those of all the taps.
func (c convolution) direct(w, x view, pixels int) view {
	taps, out := w.shape[1], w.shape[3]
	stride, in := c.Stride, c.in // so that the op does not keep the lowering alive
	o := &op{name: "conv_3d_direct", out: c.alloc(f32, pixels, out), flops: 2 * float64(pixels) * float64(w.len())}
	if c.method == direct3D {
		o.in = []view{w.as(c.kernel[2], c.kernel[1], taps, in*out), x}
		o.apply = func(c lib.Context, t []lib.Tensor) lib.Tensor { return c.Conv3D(t[0], t[1], stride, in, out) }
	} else {
		o.name, o.in = "conv_2d_direct", []view{w.as(c.kernel[2], c.kernel[1], taps*in, out), x.as(x.shape[0], x.shape[1], taps*in)}
		o.apply = func(c lib.Context, t []lib.Tensor) lib.Tensor { return c.Conv2D(t[0], t[1], stride) }
	}
	return c.emit(o)
}
