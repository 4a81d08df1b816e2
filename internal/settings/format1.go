package settings

import "slices"

// A changedDefault is a setting whose default is not the one that it had in format 1.
type changedDefault struct {
	keys    []string        // a user who gives any of these has chosen the value
	restore func(*Settings) // gives it the default of format 1
}

// changedDefaults keeps an upgrade from redoing jobs. Add a row when a default changes, or when
// a new setting gets a default other than its zero value.
var changedDefaults = []changedDefault{
	{nil, (*Settings).forgetIdentity},
	{[]string{"image-negative-prompt", "negative-prompt"}, func(s *Settings) { s.First.NegativePrompt = "" }},
	{[]string{"attention", "preset"}, func(s *Settings) { s.Attention = "" }},
	{[]string{"resample"}, func(s *Settings) { s.Resample = false }},
	{[]string{"strict-lora"}, func(s *Settings) { s.StrictLoRA = false }},
	{[]string{"as-displayed"}, func(s *Settings) { s.AsDisplayed = false }},
	{[]string{"aspect"}, (*Settings).forgetShape},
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

// WithFormat1Defaults returns the job that the same request gave in format 1.
func (s Settings) WithFormat1Defaults() Settings {
	for _, changed := range changedDefaults {
		if !slices.ContainsFunc(changed.keys, s.Given) {
			changed.restore(&s)
		}
	}
	return s
}

// Given reports whether the user set a key, in any layer.
func (s Settings) Given(key string) bool {
	return slices.ContainsFunc(s.layers, func(layer Layer) bool {
		e, ok := layer.Find(key)
		return ok && !e.Origin.BuiltIn
	})
}

// format1Keys are the settings that format 1 recorded, in its order. The list never changes.
var format1Keys = []string{
	"prompt", "negative-prompt", "max-sequence-length",
	"image", "video", "cond-frames", "resample", "time-window", "brightness", "fit",
	"width", "height", "num-frames", "chunk-frames", "fps",
	"steps", "guidance-scale", "seed", "recipe", "step-cache", "quantize",
	"model", "revision", "transformer", "text-encoder", "vae", "tokenizer", "ema", "lora", "lora-scale", "lora-alpha",
	"image-model", "image-width", "image-height", "image-guidance-scale", "image-negative-prompt",
	"sampler", "noise", "guidance-threshold", "empty-negative", "sigma-max", "sigma-min", "sigma-data", "rho",
	"final-sigmas-type", "sigma-conditioning", "context-latents", "rope-fps", "precision",
}

// Format1Record returns the text that format 1 hashed into the key of a job's saved state.
func (s Settings) Format1Record(inputDigest string) ([]byte, error) {
	fields := slices.DeleteFunc(s.fields(absolute), func(f field) bool { return f.zero && !slices.Contains(format1Keys, f.key) })
	slices.SortStableFunc(fields, func(a, b field) int { return slices.Index(format1Keys, a.key) - slices.Index(format1Keys, b.key) })
	return encodeRecord(1, s.Task, fields, Provenance{Input: inputDigest})
}
