package pipeline

import (
	"slices"

	"cosmos/internal/dit"
	"cosmos/internal/graph"
	"cosmos/internal/model"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
	"cosmos/internal/vae"
)

// Graphs returns all that a device with fixed shapes may compile for jobs of s's size, whatever their prompts and input.
func Graphs(m *model.Model, s settings.Settings, precision tensor.DType) []*graph.Graph {
	clip := dit.Clip{Frames: vae.LatentFrames(s.Window()), Height: s.Height / m.VAE.Config.Scale(), Width: s.Width / m.VAE.Config.Scale()}
	var encoders []*graph.Graph
	if s.Task != settings.Txt2Img {
		encoders = m.VAE.Config.EncoderGraphs(precision, 1, s.Height, s.Width)
		if s.CondFrames > 1 && (s.Task == settings.Video2World || s.Chunks() > 1) {
			encoders = append(encoders, m.VAE.Config.EncoderGraphs(precision, s.CondFrames, s.Height, s.Width)...)
		}
	}
	return slices.Concat(
		m.TextEncoder.Config.Graphs(precision, s.MaxTokens),
		encoders,
		m.Transformer.Config.Graphs(precision, clip, s.MaxTokens),
		m.VAE.Config.DecoderGraphs(precision, s.Window(), s.Height, s.Width),
	)
}
