package family

import (
	"image"

	"cosmos/internal/ml/graph"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
)

// A Spec is all that the pipeline and a family know of a job with one prompt. It holds no path and no secret.
type Spec struct {
	Task   settings.Task
	Recipe string

	Prompts
	Clip
	Sampling
	Steering

	Quantization graph.Quantization

	Sparse   bool // neighbourhood attention
	Previews bool // the VAE decodes a preview at each step

	Origins
}

// Prompts are a job's texts, and the way to read them.
type Prompts struct {
	Prompt, NegativePrompt string
	MaxTokens              int
	Refined                bool // a language model wrote the prompt
	PromptWeights          bool // brackets give weights
	ZeroEmptyText          bool // an empty text is all zeros, and is not encoded

	// These choose the sentences that are added to a prompt.
	OmitDuration, OmitResolution, BareNegative, NameControls bool
}

// A Clip is the shape of a job's result. A picture is a clip of one frame.
type Clip struct {
	Width, Height, Frames int
	FPS                   float64
	Canvas                image.Point // what the input is padded to before it is encoded; zero for no padding

	Chunks, Window int // how many chunks there are, and the frames in each
	InputFrames    int // the context of the first chunk
	CondFrames     int // the context of each later one
	HasInit        bool
}

// Sampling says how noise becomes latents.
type Sampling struct {
	Sampler            scheduler.Spec
	Seed               int
	TorchNoise, Reseed bool

	Guided    bool
	Guidance  float64 // g in cond + g·(cond − uncond)
	StepCache float64

	SigmaData, SigmaContext                 float64
	SampleContext                           bool // from the VAE's posterior, and not its mean
	RoPEFPS, WholeTimesteps, SharedTimestep bool
}

// Steering describes a job's actions or its control videos.
type Steering struct {
	Domain          int
	Horizon         int // the actions in a chunk; 0 if the job has none
	ActionWidth     int
	PredictsActions bool
	ViewPoint       string // the sentence that describes the camera

	Controls        []Control // in the model's order
	ControlWeights  bool      // the user weighted them
	ControlGuided   bool      // each step takes a pass without them
	ControlGuidance float64
}

// A Control is a video that the result follows.
type Control struct {
	Kind   string
	Weight float64 // its share among the job's controls
}

// Origins tell where a job's settings came from, by their keys.
type Origins struct {
	// Given reports whether the user or a record set a key.
	Given func(key string) bool
	// Recorded reports whether an output's record did.
	Recorded func(key string) bool
	// Errorf returns a usage error that names a key as the user wrote it.
	Errorf func(key, format string, args ...any) error
}

// Passes returns the number of prompts that each step is run with.
func (s Sampling) Passes() int {
	if s.Guided {
		return 2
	}
	return 1
}

// Text returns the prompt or the negative prompt, and the name of that setting.
func (p Prompts) Text(negative bool) (text, key string) {
	if negative {
		return p.NegativePrompt, "negative-prompt"
	}
	return p.Prompt, "prompt"
}

// GuessTokens estimates the length of the longer of the prompts, for English.
func (p Prompts) GuessTokens() int {
	const bytesPerToken = 4
	return min(1+max(len(p.Prompt), len(p.NegativePrompt))/bytesPerToken, p.MaxTokens)
}
