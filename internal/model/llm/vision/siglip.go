package vision

import (
	"context"
	"image"
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
	"cosmos/internal/video/resize"
)

// A SigLIP is a config with its weights on a device. Their source comes from [Adapt].
type SigLIP struct {
	SigLIPConfig
	Weights *nn.Weights
}

func (t SigLIP) graphsFor(size image.Point) siglipGraphs {
	return t.graphs(t.Weights.Precision, size.X/t.Patch*(size.Y/t.Patch))
}

// Need returns the memory that frames of a size take.
func (t SigLIP) Need(ctx context.Context, size image.Point) (nn.Need, error) {
	g := t.graphsFor(size)
	scratch, err := t.Weights.Scratch(ctx, g.embed, g.block, g.merger)
	fixed := t.Weights.Bytes("", g.embed, g.merger) + int64(t.Layers)*t.Weights.LayerBytes(t.Layers, t.blockPrefix, g.block)
	for i := range t.DeepStack {
		fixed += t.Weights.Bytes(deepPrefix(i), g.deep)
	}
	if t.Weights.KeepsQuantized() {
		fixed += nn.Widened(t.Weights.Quantization, []*graph.Graph{g.block, g.merger})
	}
	return nn.Need{Fixed: fixed, Sized: scratch + nn.Bytes(g.embed.Inputs, g.block.Inputs, g.merger.Outputs)}, err
}

// Work returns that of one step.
func (t SigLIP) Work(size image.Point) nn.Work {
	g := t.graphsFor(size)
	return nn.Work{}.Add(1, g.embed, g.merger).Add(t.Layers, g.block).Add(len(t.DeepStack), g.deep)
}

// Levels has the value that the tower takes for each level of red, green and blue.
type Levels [3][256]float32

// Features returns those of each step, which is up to PatchFrames frames. All have one size, of whole cells. A step's
// features are [cells, out dim], row by row: first those of the last layer, and then those of each that DeepStack lists.
func (t SigLIP) Features(ctx context.Context, steps [][]*image.NRGBA, levels *Levels) ([][]tensor.Tensor, error) {
	size := steps[0][0].Rect.Size()
	patches := patchesOf(points(image.Rectangle{Max: size.Div(t.Cell())}), t.Merge)
	positions, err := t.positions(patches, size.Div(t.Patch))
	if err != nil {
		return nil, err
	}
	s, g := nn.NewSession(t.Weights), t.graphsFor(size)
	defer s.Close()
	embed, block, merger := s.Compile(ctx, g.embed), s.Compile(ctx, g.block), s.Compile(ctx, g.merger)
	in, tokens, merged := []nn.Array{s.Zeros(g.embed.Inputs[0])[0], s.Upload(positions)}, s.Zeros(g.embed.Outputs...), s.Zeros(g.merger.Outputs...)
	blockInputs := tokens
	var deep nn.Module
	if t.Kind == Qwen3 {
		cos, sin := rope(patches, t.headDim(), t.Theta)
		blockInputs, deep = []nn.Array{tokens[0], s.Upload(cos), s.Upload(sin)}, s.Compile(ctx, g.deep)
	}

	features := make([][]tensor.Tensor, len(steps))
	for step, frames := range steps {
		features[step] = make([]tensor.Tensor, 1, 1+len(t.DeepStack))
		s.Write(in[0], t.patchify(frames, patches, levels))
		s.Run(ctx, embed, "", tokens, in...)
		for layer := range t.Layers {
			s.Run(ctx, block, t.blockPrefix(layer), nil, blockInputs...)
			if i := slices.Index(t.DeepStack, layer); i >= 0 {
				s.Run(ctx, deep, deepPrefix(i), merged, tokens...)
				early, _ := s.Download(merged[0]) // the session remembers
				features[step] = append(features[step], early)
			}
		}
		s.Run(ctx, merger, "", merged, tokens...)
		if features[step][0], err = s.Download(merged[0]); err != nil {
			return nil, err
		}
	}
	return features, nil
}

// patchify returns [patches, 3 · frames · rows · columns], or for Edge, with the channels last. The last frame stands for any that are missing.
func (c SigLIPConfig) patchify(frames []*image.NRGBA, patches []image.Point, levels *Levels) tensor.Tensor {
	area := c.Patch * c.Patch
	perChannel, perPixel := c.PatchFrames*area, 1
	if c.Kind == Edge {
		perChannel, perPixel = 1, 3
	}
	all := tensor.New(tensor.F32, len(patches), c.patchDim())
	for i, patch := range patches {
		values := all.Slice(i, i+1).Floats()
		for pixel := range c.PatchFrames * area {
			frame := frames[min(pixel/area, len(frames)-1)]
			rgb := frame.Pix[frame.PixOffset(patch.X*c.Patch+pixel%c.Patch, patch.Y*c.Patch+pixel%area/c.Patch):]
			for channel := range levels {
				values[channel*perChannel+pixel*perPixel] = levels[channel][rgb[channel]]
			}
		}
	}
	return all
}

// positions returns [patches, dim]: the learnt grid, resized bilinearly to a picture's.
func (t SigLIP) positions(patches []image.Point, grid image.Point) (_ tensor.Tensor, err error) {
	defer mapped.Guard(&err)()
	table, err := t.Weights.Source.Tensor(t.names().positions)
	if err != nil {
		return table, err
	}
	learnt, side, resized := table.Floats(), t.gridSide(), tensor.New(tensor.F32, len(patches), t.Dim)
	for i, patch := range patches {
		sum, rows, columns := resized.Slice(i, i+1).Floats(), t.taps(patch.Y, grid.Y), t.taps(patch.X, grid.X)
		for y, down := range rows.Weights {
			for x, across := range columns.Weights {
				for channel, value := range learnt[((rows.First+y)*side+columns.First+x)*t.Dim:][:t.Dim] {
					sum[channel] += down * across * value
				}
			}
		}
	}
	return resized, nil
}

// taps returns those of the i-th of so many patches. SigLIP2 resizes with antialiasing, and Qwen3-VL keeps the corners in place.
func (c SigLIPConfig) taps(i, patches int) resize.Taps {
	if c.Kind != Qwen3 {
		return resize.NewTaps(i, c.gridSide(), patches, resize.Bilinear)
	}
	at := float32(i) * float32(c.gridSide()-1) / float32(max(patches-1, 1))
	first := int(at)
	return resize.Taps{First: first, Weights: []float32{1 - (at - float32(first)), at - float32(first)}[:min(2, c.gridSide()-first)]}
}
