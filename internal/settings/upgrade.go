package settings

import (
	"cmp"
	"slices"
)

// DefaultsVersion counts the releases that changed a default. Every output records it.
const DefaultsVersion = 3

// A changedDefault is a setting whose default has changed.
type changedDefault struct {
	since   int             // the first version with the new default
	keys    []string        // a user who gives any of these has chosen the value
	restore func(*Settings) // gives it the default that it had before
}

// changedDefaults keeps an upgrade from redoing jobs. Add a row at the top when a default changes, or when
// a new setting gets a default other than its zero value. The first such row after a release raises [DefaultsVersion].
var changedDefaults = []changedDefault{
	{3, []string{"rotate-int8"}, func(s *Settings) { s.RotateInt8 = false }},
	{3, []string{"ordered-blur"}, func(s *Settings) { s.OrderedBlur = false }},
	{3, []string{"depth-values"}, func(s *Settings) { s.DepthValues = "" }},
	{3, []string{"num-frames"}, (*Settings).labelOneChunk},
	{3, []string{"text-encoder"}, func(s *Settings) { s.TextEncoder = "" }}, // an all-in-one file's own
	{3, []string{"vae"}, func(s *Settings) { s.VAE = "" }},
	{3, []string{"steps"}, func(s *Settings) {
		if s.isEdge() && s.Steps == 20 {
			s.Steps = 35
		}
	}},
	{3, []string{"flow-shift"}, func(s *Settings) {
		if s.isEdge() && s.FlowShift == 12 && s.Recipe == "nvidia" {
			s.FlowShift = 10
		}
	}},
	{3, []string{"resolution"}, func(s *Settings) {
		if s.isEdge() && s.Task == Txt2Img {
			s.Resolution = "720"
			s.setAspect(s.Aspect)
		}
	}},
	{3, nil, func(s *Settings) { _ = s.apply(s.Former) }}, // they are our own values
	{2, nil, (*Settings).forgetIdentity},
	{2, []string{"image-negative-prompt", "negative-prompt"}, func(s *Settings) { s.First.NegativePrompt = "" }},
	{2, []string{"attention", "preset"}, func(s *Settings) { s.Attention = "" }},
	{2, []string{"resample"}, func(s *Settings) { s.Resample = false }},
	{2, []string{"strict-lora"}, func(s *Settings) { s.StrictLoRA = false }},
	{2, []string{"as-displayed"}, func(s *Settings) { s.AsDisplayed = false }},
	{2, []string{"aspect"}, (*Settings).forgetShape},
}

// WithDefaults returns the job that the same request gave under an earlier version of the defaults.
func (s Settings) WithDefaults(version int) Settings {
	for _, changed := range changedDefaults {
		if changed.since > version && !slices.ContainsFunc(changed.keys, s.Given) {
			changed.restore(&s)
		}
	}
	return s
}

// DefaultsVersion returns the version of the defaults that a record's job ran under.
// Until records said so, it was the same as their format.
func (f File) DefaultsVersion() int { return cmp.Or(f.Provenance.Defaults, f.Format) }

func (s *Settings) isEdge() bool {
	return FindPreset(s.preset)[s.Task.ModelTask()].Name == "cosmos3-edge"
}

// forgetIdentity undoes the choice of weights by --resolution and --fps, and of a preset by a file's name.
func (s *Settings) forgetIdentity() {
	if s.asked == nil {
		return
	}
	if old, err := (Request{Task: s.Task, Layers: s.asked}).Fold(); err == nil {
		s.Model, s.Resolution, s.FPS, s.Frames, s.ChunkFrames = old.Model, old.Resolution, old.FPS, old.Frames, old.ChunkFrames
		s.Transformer = old.Transformer
		s.Sampler, s.Schedule, s.Sigmas, s.Steps, s.Guidance = old.Sampler, old.Schedule, old.Sigmas, old.Steps, old.Guidance
	}
}

// forgetShape undoes the choice of a size by the input's shape.
func (s *Settings) forgetShape() {
	if s.shaped {
		s.Aspect = Auto
	}
	s.setAspect(s.fixedAspect())
}

// labelOneChunk undoes the choice of an inverse job's length by its video.
func (s *Settings) labelOneChunk() {
	if s.Mode == Inverse {
		s.Frames, s.layers = s.ChunkFrames, append(slices.Clip(s.layers), Layer{{Key: "num-frames"}}) // as if given, so that measuring keeps it
	}
}
