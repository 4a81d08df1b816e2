package vae

import (
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
)

// A position is where a chunk stands in its clip.
type position string

const (
	only  position = "only"  // an image: nothing came before, and nothing follows
	first position = "first" // one frame, after zeros
	later position = "later"
)

// A chunk is the graph for one latent frame. What its layers need of earlier frames lies in
// caches: inputs that start as zeros and that each run updates. The graphs for the first and
// for later chunks declare the same inputs in the same order.
type chunk struct {
	*graph.Graph
	position
	constants map[*graph.Value]tensor.Tensor // the inputs that are neither the data nor caches
}

func newChunk(name string, precision tensor.DType, at position) *chunk {
	return &chunk{graph.New(name+"."+string(at), precision), at, map[*graph.Value]tensor.Tensor{}}
}

// constant declares an input that has the given value in every run.
func (c *chunk) constant(name string, value tensor.Tensor) *graph.Value {
	input := c.Input(name, value.DType, value.Shape...)
	c.constants[input] = value
	return input
}

// cache declares a cache of so many frames like x's.
func (c *chunk) cache(x *graph.Value, frames int) *graph.Value {
	if c.position == only {
		return nil
	}
	return c.Input("cache", x.DType, frames, x.Shape[1], x.Shape[2], x.Shape[3])
}

// withCache stores the clip's last frames, and returns x after those that were cached
// before. In a first chunk there are none, and the caller pads x instead.
func (c *chunk) withCache(x *graph.Value, frames int) *graph.Value {
	cache := c.cache(x, frames)
	switch {
	case c.position == later:
		x = cache.Concat(x)
		c.Update(cache, x.Slice(0, x.Shape[0]-frames, x.Shape[0]))
	case c.position == first && frames == 1:
		c.Update(cache, x)
	case c.position == first:
		c.Update(cache, cache.Slice(0, 1, frames).Concat(x))
	}
	return x
}

// causalConv is WanCausalConv3d in diffusers: a kernel [3, side, side] that sees no later frame.
func (c *chunk) causalConv(p graph.Scope, x *graph.Value, out, side int) *graph.Value {
	const history = 2
	op := graph.Conv3D{Stride: [3]int{1, 1, 1}, Pad: [3][2]int{{}, {side / 2, side / 2}, {side / 2, side / 2}}}
	if c.position != later {
		op.Pad[0][0] = history
	}
	w := p.Weight("weight", out, x.Shape[3], history+1, side, side)
	return c.withCache(x.Cast(c.Precision), history).Conv3D(w, p.Vector("bias", out), op)
}
