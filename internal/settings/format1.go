package settings

import "slices"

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
