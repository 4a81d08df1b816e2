package vae

import (
	"math"

	"cosmos/internal/ml/graph"
)

// Each layer declares its weights as it is applied to x [frames, height, width, channels].
// The axes of extent 1 that end a weight's shape say whether diffusers holds it in 2D or 3D.
var (
	in2D = []int{1, 1}
	in3D = []int{1, 1, 1}
)

// pointwise is a convolution with a kernel of one pixel.
func pointwise(p graph.Scope, x *graph.Value, out int, ones []int) *graph.Value {
	w := p.Weight("weight", append([]int{out, x.Shape.Last()}, ones...)...)
	return x.Linear(w.Reshape(out, -1), p.Vector("bias", out))
}

// spatialConv is a 3x3 convolution of each frame.
func spatialConv(p graph.Scope, x *graph.Value, out, stride int, pad [2]int) *graph.Value {
	w := p.Weight("weight", out, x.Shape[3], 3, 3).Reshape(out, -1, 1, 3, 3)
	return x.Conv3D(w, p.Vector("bias", out), graph.Conv3D{Stride: [3]int{1, stride, stride}, Pad: [3][2]int{{}, pad, pad}})
}

// norm is WanRMS_norm: x / max(‖x‖, 1e-12) · sqrt(channels) · gamma.
func norm(p graph.Scope, x *graph.Value, ones []int) *graph.Value {
	channels := x.Shape.Last()
	gamma := p.Vector("gamma", append([]int{channels}, ones...)...)
	return x.RMSNorm(gamma.Reshape(channels), 1e-24/float32(channels))
}

// residualBlock is WanResidualBlock.
func (c *chunk) residualBlock(p graph.Scope, x *graph.Value, out int) *graph.Value {
	h := c.causalConv(p.Sub("conv1"), norm(p.Sub("norm1"), x, in3D).Activate(graph.SiLU), out, 3)
	if x.Shape[3] != out {
		x = pointwise(p.Sub("conv_shortcut"), x, out, in3D)
	}
	h = c.causalConv(p.Sub("conv2"), norm(p.Sub("norm2"), h, in3D).Activate(graph.SiLU), out, 3)
	return x.Add(h)
}

// attention is WanAttentionBlock: one head, as wide as x, over the pixels of its one frame.
func attention(p graph.Scope, x *graph.Value) *graph.Value {
	channels := x.Shape[3]
	qkv := pointwise(p.Sub("to_qkv"), norm(p.Sub("norm"), x, in2D), 3*channels, in2D).Reshape(-1, 1, 3*channels).Chunk(3)
	h := qkv[0].Attention(qkv[1], qkv[2], nil, float32(1/math.Sqrt(float64(channels))))
	return x.Add(pointwise(p.Sub("proj"), h.Reshape(x.Shape...), channels, in2D))
}

// midBlock is WanMidBlock.
func (c *chunk) midBlock(p graph.Scope, x *graph.Value) *graph.Value {
	x = c.residualBlock(p.At("resnets", 0), x, x.Shape[3])
	x = attention(p.At("attentions", 0), x)
	return c.residualBlock(p.At("resnets", 1), x, x.Shape[3])
}

// head is the last norm and convolution of the encoder and of the decoder.
func (c *chunk) head(p graph.Scope, x *graph.Value, out int) *graph.Value {
	return c.causalConv(p.Sub("conv_out"), norm(p.Sub("norm_out"), x, in3D).Activate(graph.SiLU), out, 3)
}

// downsample is WanResample going down. The first frame stays a frame of its own.
func (c *chunk) downsample(p graph.Scope, x *graph.Value, inTime bool) *graph.Value {
	channels := x.Shape[3]
	x = spatialConv(p.At("resample", 1), x, channels, 2, [2]int{0, 1})
	if !inTime {
		return x
	}
	x = c.withCache(x, 1)
	if c.position != later {
		return x
	}
	p = p.Sub("time_conv")
	w := p.Weight("weight", channels, channels, 3, 1, 1)
	return x.Conv3D(w, p.Vector("bias", channels), graph.Conv3D{Stride: [3]int{2, 1, 1}})
}

// upsample is WanResample going up. The first frame is not doubled, nor do later frames see it.
func (c *chunk) upsample(p graph.Scope, x *graph.Value, out int, inTime bool) *graph.Value {
	frames, height, width, channels := x.Shape[0], x.Shape[1], x.Shape[2], x.Shape[3]
	if inTime && c.position == later {
		pairs := c.causalConv(p.Sub("time_conv"), x, 2*channels, 1).Reshape(frames, -1, 2, channels)
		x = pairs.Transpose(1).Reshape(2*frames, height, width, channels)
	} else if inTime {
		c.cache(x, 2) // time_conv's, left as zeros
	}
	return spatialConv(p.At("resample", 1), x.Upsample2x(), out, 1, [2]int{1, 1})
}
