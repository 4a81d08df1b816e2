package pipeline

import (
	"slices"

	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/settings"
)

// Graphs returns all that a device with fixed shapes may compile for jobs of s's size, whatever their prompts and input.
func Graphs(m *model.Model, s family.Spec, precision tensor.DType) []*graph.Graph {
	p := New(m, nil, precision, nil)
	var encoders []*graph.Graph
	if f := footprintOf(s); s.Task.Steered() {
		encoders = p.vae.EncoderGraphs(precision, f.context, f.encoded.Y, f.encoded.X)
	} else if s.InputFrames > 0 {
		encoders = p.vae.EncoderGraphs(precision, 1, s.Height, s.Width)
	}
	if s.Task != settings.Txt2Img && s.CondFrames > 1 && (s.Task == settings.Video2World || s.Chunks > 1) {
		encoders = append(encoders, p.vae.EncoderGraphs(precision, s.CondFrames, s.Height, s.Width)...)
	}
	if s.HasInit {
		encoders = append(encoders, p.vae.EncoderGraphs(precision, s.Window, s.Height, s.Width)...)
	}
	return slices.Concat(
		p.encoder.Graphs(p.chunk(s)),
		encoders,
		p.transformer.Graphs(p.chunk(s)),
		p.vae.DecoderGraphs(precision, s.Window, s.Height, s.Width),
	)
}
