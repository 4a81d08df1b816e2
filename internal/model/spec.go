package model

import (
	"image"

	"cosmos/internal/ml/graph"
	"cosmos/internal/model/family"
	"cosmos/internal/settings"
)

// SpecOf returns what the pipeline and the families may know of a job's first prompt.
func SpecOf(s settings.Settings) family.Spec {
	spec := family.Spec{
		Task: s.Task, Recipe: s.Recipe,
		Prompts: family.Prompts{
			NegativePrompt: s.NegativePrompt, MaxTokens: s.MaxTokens,
			Refined: s.Refined != "", PromptWeights: s.PromptWeights, ZeroEmptyText: s.EmptyNegative == settings.ZeroText,
			OmitDuration: s.OmitDuration, OmitResolution: s.OmitResolution, BareNegative: s.BareNegative, NameControls: s.NameControls,
		},
		Clip: family.Clip{
			Width: s.Width, Height: s.Height, Frames: s.Frames, FPS: s.FPS, Canvas: image.Pt(s.CanvasWidth, s.CanvasHeight),
			Chunks: s.Chunks(), Window: s.Window(), InputFrames: s.InputFrames(), CondFrames: s.CondFrames, HasInit: s.HasInit(),
		},
		Sampling: family.Sampling{
			Sampler: s.Sampling(), Seed: s.Seed, TorchNoise: s.Noise == settings.TorchNoise, Reseed: s.Reseed,
			Guided: s.Guided(), Guidance: s.Guidance - s.Family.Unguided, StepCache: s.StepCache,
			SigmaData: s.SigmaData, SigmaContext: s.SigmaContext, SampleContext: s.ContextLatents == settings.SampleNoise,
			RoPEFPS: s.RoPEFPS, WholeTimesteps: s.WholeTimesteps, SharedTimestep: s.SharedTimestep,
		},
		Steering: family.Steering{
			Domain: s.Agent().ID, Horizon: s.Horizon, ActionWidth: s.ActionWidth,
			PredictsActions: s.PredictsActions(), ViewPoint: s.Family.ViewPoints[s.ViewPoint],
			ControlWeights: s.ControlWeights != nil, ControlGuided: s.ControlGuided(), ControlGuidance: s.ControlGuidance,
		},
		Sparse: s.Attention == settings.Natten, Quantization: quantizationOf(s), Previews: s.PreviewFile != "",
		Origins: family.Origins{Given: s.Given, Recorded: func(key string) bool { return s.Origin(key).Recorded }, Errorf: s.Errorf},
	}
	if len(s.Prompts) > 0 { // a job that only builds engines has none
		spec.Prompt = s.Prompt()
	}
	for _, c := range s.Controls() {
		spec.Controls = append(spec.Controls, family.Control{Kind: c.Kind, Weight: c.Weight})
	}
	return spec
}

func quantizationOf(s settings.Settings) graph.Quantization {
	switch {
	case s.Quantize != settings.Int8:
		return graph.Unquantized
	case s.RotateInt8:
		return graph.Int8
	}
	return graph.UnrotatedInt8
}

// Complete checks that the model can do a job, and returns the job with the settings that the model's own configs give.
// It reads no weight, and so works after the checkpoints are closed.
func (m *Model) Complete(s settings.Settings) (settings.Settings, error) {
	defaults, err := m.Defaults(SpecOf(s))
	if err != nil {
		return s, err
	}
	if s, err = s.WithModel(defaults); err != nil {
		return s, err
	}
	if whole, ok := m.Model.(family.WholePrompts); ok && !s.Given("max-sequence-length") {
		for i := 0; err == nil && i < len(s.Prompts); i++ {
			s.MaxTokens, err = whole.SequenceLength(SpecOf(s.ForPrompt(i)))
		}
	}
	return s, err
}

// CheckPrompts refuses a completed job if the model cannot read one of its prompts.
func (m *Model) CheckPrompts(s settings.Settings) error {
	for i := range s.Prompts {
		if _, err := family.Tokenize(m.Model, SpecOf(s.ForPrompt(i))); err != nil {
			return err
		}
	}
	return nil
}
