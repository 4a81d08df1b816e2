package vae

import (
	"slices"

	"cosmos/internal/graph"
	"cosmos/internal/tensor"
)

const colours = 3

// EncoderGraphs returns those that Encode runs on so many frames of a size.
func (c Config) EncoderGraphs(precision tensor.DType, frames, height, width int) []*graph.Graph {
	return direction(c.encoderGraph).graphs(precision, frames, height, width)
}

// DecoderGraphs returns those that Decode runs to make so many frames of a size.
func (c Config) DecoderGraphs(precision tensor.DType, frames, height, width int) []*graph.Graph {
	return direction(c.decoderGraph).graphs(precision, frames, height/Scale, width/Scale)
}

func (build direction) graphs(precision tensor.DType, frames, height, width int) []*graph.Graph {
	if frames == 1 {
		return []*graph.Graph{build(precision, only, height, width)}
	}
	return []*graph.Graph{build(precision, first, height, width), build(precision, later, height, width)}
}

// encoderGraph is WanEncoder3d, from a chunk of pixels to one frame of moments.
func (c Config) encoderGraph(precision tensor.DType, at position, height, width int) *graph.Graph {
	g, frames := chunk{graph.New("vae.encoder."+string(at), precision), at}, 1
	if at == later {
		frames = Stride
	}
	p := g.Scope().Sub("encoder")
	x := g.causalConv(p.Sub("conv_in"), g.Input("pixels", tensor.F32, frames, height, width, colours), c.BaseDim, 3)
	for level, mult := range c.DimMult {
		index := level * (c.Blocks + 1) // blocks and downsamplers share one list
		for i := range c.Blocks {
			x = g.residual(p.At("down_blocks", index+i), x, c.BaseDim*mult)
		}
		if level < len(c.HalvesTime) {
			x = g.downsample(p.At("down_blocks", index+c.Blocks), x, c.HalvesTime[level])
		}
	}
	x = g.end(p, g.middle(p.Sub("mid_block"), x), 2*c.Channels)
	g.Output(pointwise(g.Scope().Sub("quant_conv"), x, 2*c.Channels, in3D))
	return g.Graph
}

// decoderGraph is WanDecoder3d, from one frame of latents to a chunk of pixels.
func (c Config) decoderGraph(precision tensor.DType, at position, height, width int) *graph.Graph {
	g := chunk{graph.New("vae.decoder."+string(at), precision), at}
	x := g.Input("latents", tensor.F32, 1, height, width, c.Channels)
	x = pointwise(g.Scope().Sub("post_quant_conv"), x, c.Channels, in3D)
	p, deepest := g.Scope().Sub("decoder"), len(c.DimMult)-1
	x = g.middle(p.Sub("mid_block"), g.causalConv(p.Sub("conv_in"), x, c.DecoderBaseDim*c.DimMult[deepest], 3))
	for level, mult := range slices.Backward(c.DimMult) {
		up := p.At("up_blocks", deepest-level)
		for i := range c.Blocks + 1 {
			x = g.residual(up.At("resnets", i), x, c.DecoderBaseDim*mult)
		}
		if level > 0 {
			x = g.upsample(up.At("upsamplers", 0), x, c.HalvesTime[level-1])
		}
	}
	g.Output(g.end(p, x, colours))
	return g.Graph
}
