package dit

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"cosmos/internal/ml/graph"
)

// NVIDIA's sparse checkpoints were trained with neighborhood attention (NATTEN) in place of self-attention.
// It has no weights of its own, so nothing in a checkpoint says that it wants it. The tables are the
// settings of cosmos-predict2's config_natten.py.

// A kind is a block's self-attention.
type kind rune

const dense kind = '-'

// kinds has that of each block, by the model's depth.
var kinds = map[int]string{
	28: "AABCCBCCCCBDDDDDDDDDDDDEDDDC",
	36: "AAAAAAAAAAABBCCCCCCCCCCDEDE-EDDEEDED",
}

// windows has each kind's over the rows and the columns of a 1280x704 clip's tokens. All span every frame.
var windows = map[kind][2]graph.Window{
	'A': {{Length: 44, Size: 4, Stride: 1, Dilation: 11}, {Length: 80, Size: 16, Stride: 1, Dilation: 5}},
	'B': {{Length: 44, Size: 12, Stride: 4, Dilation: 1}, {Length: 80, Size: 16, Stride: 1, Dilation: 5}},
	'C': {{Length: 44, Size: 12, Stride: 4, Dilation: 1}, {Length: 80, Size: 24, Stride: 8, Dilation: 1}},
	'D': {{Length: 44, Size: 20, Stride: 4, Dilation: 1}, {Length: 80, Size: 40, Stride: 8, Dilation: 1}},
	'E': {{Length: 44, Size: 28, Stride: 4, Dilation: 1}, {Length: 80, Size: 56, Stride: 8, Dilation: 1}},
}

// Sparse returns the config with NATTEN's self-attention, if there is a table for its depth.
func (c Config) Sparse() (Config, error) {
	if kinds[c.Layers] == "" {
		return c, fmt.Errorf("sparse attention needs a transformer of 28 blocks (2B) or 36 (14B), and this one has %d", c.Layers)
	}
	c.sparse = true
	return c, nil
}

// rescale fits a window to an axis of another length. Halves round to the even number, as in Python.
func rescale(w graph.Window, length int) graph.Window {
	factor := float64(length) / float64(w.Length)
	scaled := func(n, least, most int) int { return min(max(int(math.RoundToEven(float64(n)*factor)), least), most) }
	size := scaled(w.Size, 2, length)
	return graph.Window{Length: length, Size: size, Stride: scaled(w.Stride, 1, size), Dilation: scaled(w.Dilation, 1, length/size)}
}

// kinds returns that of each block. As in the reference, a single frame is dense throughout.
func (b builder) kinds() []kind {
	if !b.sparse || b.frames == 1 {
		return []kind(strings.Repeat(string(dense), b.Layers))
	}
	return []kind(kinds[b.Layers])
}

// distinctKinds returns the kinds that each need a program.
func (b builder) distinctKinds() []kind {
	return slices.Compact(slices.Sorted(slices.Values(b.kinds())))
}

// selfAttention returns a kind's operator.
func (b builder) selfAttention(k kind) attendFunc {
	if k == dense {
		return biased(nil)
	}
	return func(q, keys, values *graph.Value, scale float32) *graph.Value {
		op := graph.NeighborhoodAttention{Scale: scale, Rows: rescale(windows[k][0], b.rows), Columns: rescale(windows[k][1], b.columns)}
		return q.NeighborhoodAttention(keys, values, op)
	}
}

// suffix tells a sparse block's graph from the others.
func (k kind) suffix() string {
	if k == dense {
		return ""
	}
	return "." + string(k)
}
