package vae

import (
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

const colours = 3

// EncoderGraphs returns those that Encode runs on so many frames of a size.
func (c Config) EncoderGraphs(precision tensor.DType, frames, height, width int) []*graph.Graph {
	return graphs(c.encoder, precision, frames, height, width)
}

// DecoderGraphs returns those that Decode runs to make so many frames of a size.
func (c Config) DecoderGraphs(precision tensor.DType, frames, height, width int) []*graph.Graph {
	return graphs(c.decoder, precision, frames, height/c.Scale(), width/c.Scale())
}

// Work returns that of running the graphs of one direction on so many frames.
func Work(graphs []*graph.Graph, frames int) nn.Work {
	return nn.Work{}.Add(1, graphs[0]).Add(LatentFrames(frames)-1, graphs[1:]...)
}

// A builder makes the encoder's graphs, or the decoder's, for an input of some height and width.
type builder func(precision tensor.DType, at position, height, width int) *chunk

func graphs(build builder, precision tensor.DType, frames, height, width int) []*graph.Graph {
	if frames == 1 {
		return []*graph.Graph{build(precision, only, height, width).Graph}
	}
	return []*graph.Graph{build(precision, first, height, width).Graph, build(precision, later, height, width).Graph}
}

// encoder is WanEncoder3d, from a chunk of pixels to one frame of moments.
func (c Config) encoder(precision tensor.DType, at position, height, width int) *chunk {
	g, frames := newChunk("vae.encoder", precision, at), 1
	if at == later {
		frames = Stride
	}
	p := g.Scope().Sub("encoder")
	x := patchify(g.Input("pixels", tensor.F32, frames, height, width, colours), c.patch())
	x = g.causalConv(p.Sub("conv_in"), x, c.BaseDim, 3)
	for level := range c.DimMult {
		if c.Residual {
			x = c.residualDownBlock(g, p.At("down_blocks", level), x, level)
		} else {
			x = c.downBlock(g, p, x, level)
		}
	}
	x = g.head(p, g.midBlock(p.Sub("mid_block"), x), 2*c.Channels)
	g.Output(pointwise(g.Scope().Sub("quant_conv"), x, 2*c.Channels, in3D))
	return g
}

// downBlock is a level of Wan 2.1's encoder, in which all levels' blocks and downsamplers share one list.
func (c Config) downBlock(g *chunk, p graph.Scope, x *graph.Value, level int) *graph.Value {
	index := level * (c.Blocks + 1)
	for i := range c.Blocks {
		x = g.residualBlock(p.At("down_blocks", index+i), x, c.BaseDim*c.DimMult[level])
	}
	if level == len(c.HalvesTime) {
		return x
	}
	return g.downsample(p.At("down_blocks", index+c.Blocks), x, c.HalvesTime[level])
}

// residualDownBlock is WanResidualDownBlock.
func (c Config) residualDownBlock(g *chunk, p graph.Scope, x *graph.Value, level int) *graph.Value {
	h := x
	for i := range c.Blocks {
		h = g.residualBlock(p.At("resnets", i), h, c.BaseDim*c.DimMult[level])
	}
	if level == len(c.HalvesTime) {
		return h.Add(x)
	}
	inTime := c.HalvesTime[level]
	return g.addAvgDown(g.downsample(p.Sub("downsampler"), h, inTime), x, inTime)
}

// decoder is WanDecoder3d, from one frame of latents to a chunk of pixels.
func (c Config) decoder(precision tensor.DType, at position, height, width int) *chunk {
	g := newChunk("vae.decoder", precision, at)
	x := g.Input("latents", tensor.F32, 1, height, width, c.Channels)
	x = pointwise(g.Scope().Sub("post_quant_conv"), x, c.Channels, in3D)
	p, deepest := g.Scope().Sub("decoder"), len(c.DimMult)-1
	x = g.midBlock(p.Sub("mid_block"), g.causalConv(p.Sub("conv_in"), x, c.DecoderBaseDim*c.DimMult[deepest], 3))
	for level := range slices.Backward(c.DimMult) {
		x = c.upBlock(g, p.At("up_blocks", deepest-level), x, level)
	}
	g.Output(unpatchify(g.head(p, x, colours*c.patch()*c.patch()), c.patch()))
	return g
}

// upBlock is WanUpBlock, or WanResidualUpBlock.
func (c Config) upBlock(g *chunk, p graph.Scope, x *graph.Value, level int) *graph.Value {
	h, channels := x, c.DecoderBaseDim*c.DimMult[level]
	for i := range c.Blocks + 1 {
		h = g.residualBlock(p.At("resnets", i), h, channels)
	}
	if level == 0 {
		return h
	}
	inTime := c.HalvesTime[level-1]
	if c.Residual {
		return g.upsample(p.Sub("upsampler"), h, channels, inTime).Add(g.dupUp(x, inTime))
	}
	return g.upsample(p.At("upsamplers", 0), h, channels/2, inTime)
}
