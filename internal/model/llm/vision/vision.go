// Package vision has the towers that turn pictures and clips into features that a language model reads:
// Qwen2.5-VL's [Tower], and the [SigLIP] of Cosmos 3's reasoners.
package vision

import (
	"context"
	"image"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// The tower takes (value − Mean) / Deviation, for red, green and blue in [0, 1]. These are CLIP's statistics.
var (
	Mean      = []float64{0.48145466, 0.4578275, 0.40821073}
	Deviation = []float64{0.26862954, 0.26130258, 0.27577711}
)

// A Tower is a config with its weights on a device. Reference: Qwen2_5_VisionTransformerPretrainedModel in transformers.
type Tower struct {
	Config
	weights *nn.Weights
}

// NewTower returns a tower, which the caller must close before its checkpoint.
func NewTower(c Config, src weights.Source, device backend.Device, precision tensor.DType) *Tower {
	return &Tower{c, &nn.Weights{Source: flatKernel{src}, Device: device, Precision: precision}}
}

// Close frees the weights on the device.
func (t *Tower) Close() error { return t.weights.Release() }

// flatKernel gives the patches' convolution as the linear layer that it is, since its stride is its size.
type flatKernel struct{ weights.Source }

func (f flatKernel) Info(name string) (weights.Info, error) {
	info, err := f.Source.Info(name)
	info.Shape = flat(info.Shape)
	return info, err
}

func (f flatKernel) Tensor(name string) (tensor.Tensor, error) {
	t, err := f.Source.Tensor(name)
	t.Shape = flat(t.Shape)
	return t, err
}

func flat(shape tensor.Shape) tensor.Shape {
	if len(shape) > 2 {
		return tensor.Shape{shape[0], shape[1:].Len()}
	}
	return shape
}

// Steps returns the number of pictures of features that so many frames give.
func (c Config) Steps(frames int) int { return (frames + c.PatchFrames - 1) / c.PatchFrames }

// Features maps normalised pixels [frames, height, width, 3], of a size that [Config.Resized] gave, to [steps, rows, columns, out dim].
// No layer attends from one step to another, so they pass one at a time.
func (t *Tower) Features(ctx context.Context, pixels tensor.Tensor) (tensor.Tensor, error) {
	size := image.Pt(pixels.Shape[2], pixels.Shape[1])
	o, rows, columns := t.newOrder(size), size.Y/t.cell(), size.X/t.cell()
	s, g := nn.NewSession(t.weights), t.Graphs(t.weights.Precision, size)
	defer s.Close()
	embed, windowed, full, merger := s.Compile(ctx, g[0]), s.Compile(ctx, g[1]), s.Compile(ctx, g[2]), s.Compile(ctx, g[3])
	patches, tokens, merged := s.Zeros(embed.Graph.Inputs...), s.Zeros(embed.Graph.Outputs...), s.Zeros(merger.Graph.Outputs...)
	cos, sin := rope(o.patches, t.headDim(), t.RoPE.Theta)
	blockInputs := []nn.Array{tokens[0], s.Upload(cos), s.Upload(sin)}

	features := tensor.New(tensor.F32, t.Steps(pixels.Shape[0]), rows, columns, t.OutDim)
	for step := range features.Shape[0] {
		s.Write(patches[0], t.patchify(pixels, step*t.PatchFrames, o.patches))
		s.Run(ctx, embed, "", tokens, patches...)
		for i := range t.Layers {
			block := windowed
			if slices.Contains(t.FullLayers, i) {
				block = full
			}
			s.Run(ctx, block, blockPrefix(i), nil, blockInputs...)
		}
		s.Run(ctx, merger, "", merged, tokens...)
		inOrder, err := s.Download(merged[0])
		if err != nil {
			return features, err
		}
		for i, cell := range o.cells {
			copy(features.Floats()[((step*rows+cell.Y)*columns+cell.X)*t.OutDim:], inOrder.Slice(i, i+1).Floats())
		}
	}
	return features, nil
}
