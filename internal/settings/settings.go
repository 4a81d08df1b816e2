// Package settings says what a job is to do.
//
// Each setting has one name, which is its flag and its key in YAML. Values arrive in layers
// (defaults, family, recipe, model, config file, flags), and [Request.Resolve] folds those into
// checked [Settings]. [Settings.Record] writes them back as YAML that replays.
package settings

import (
	"cmp"
	"fmt"
	"image"
	"slices"
)

// A Task is one of the things that gen does.
type Task string

// The tasks.
const (
	Txt2Img     Task = "txt2img"
	Video2World Task = "video2world"
	Text2World  Task = "text2world"
	Action      Task = "action"
	Transfer    Task = "transfer"
)

// Tasks lists them.
var Tasks = []Task{Txt2Img, Video2World, Text2World, Action, Transfer}

// ModelTask returns the kind of model that makes the task's result.
func (t Task) ModelTask() Task {
	if t == Txt2Img {
		return Txt2Img
	}
	return Video2World
}

// The choices that code tells apart.
const (
	Auto        = "auto"
	Int8        = "int8"
	Euler       = "euler"
	TorchNoise  = "torch"
	ZeroText    = "zeros"
	FinalZero   = "zero"
	SampleNoise = "sample"
	Dense       = "dense"
	Natten      = "natten"
	Interpolate = "interpolate"
	Crop        = "crop"
	Pad         = "pad"
	Stretch     = "stretch"
)

// Settings is a job, with the [Machine] and the [Terminal] that it was asked for on. [Settings.Keys] documents the fields.
type Settings struct {
	Task   Task
	Family *Family // that of the model; it is found, not set

	Prompts                            []string
	PromptFile                         string
	PromptWeights                      bool
	PromptPrefix                       string
	NegativePrompt, NegativePromptFile string
	NegativePrompts                    []string // one for each prompt, or none
	MaxTokens                          int

	OmitDuration, OmitResolution bool

	Refine                 bool // with the job's own reasoner, unless RefineModel names another
	RefineURL, RefineModel string
	Refined                string // the first prompt, as it was rewritten

	Model, Preset, Revision                  string
	Transformer, TextEncoder, VAE, Tokenizer string
	Attention                                string // empty is dense too
	EMA                                      bool
	LoRAs                                    []string
	LoRAScales                               []float64
	StrictLoRA                               bool
	LoRAAlpha                                float64

	Image, Video         string
	CondFrames           int
	Resample             bool
	AsDisplayed          bool
	ContextFirst         bool
	VideoStart, VideoEnd float64 // seconds; an end of 0 is the video's
	Fit                  string
	TimeWindow           Part    // none for the video's end
	Brightness           float64 // 0 leaves it alone

	InitImage, InitVideo   string
	Strength               float64
	Mask                   string
	MaskOffset             float64
	EveryFrame, SourceSize bool

	Mode, Domain, ViewPoint   string
	ActionsFile, ActionStats  string
	Horizon, DomainWidth      int
	FromEnd                   bool
	ActionWidth               int // the domain's, or else the file's; it is found, not set
	CanvasWidth, CanvasHeight int // what the input is padded to before it is encoded; 0 for no padding

	ControlTexts                   []string // see [Settings.Controls]
	ControlWeights, ControlOffsets []float64
	OrderedBlur                    bool
	DepthValues                    string
	ControlGuidance                float64
	EdgeThreshold, BlurStrength    string

	Width, Height       int
	Aspect, Resolution  string
	Frames, ChunkFrames int
	FPS                 float64
	BT601               bool

	Steps, Seed, Count int
	Seeds              []int // if several were listed; Seed is then the first
	RandomSeed         bool  // Seed was drawn
	Guidance           float64

	Fast       bool
	StepCache  float64
	Quantize   string
	RotateInt8 bool

	Recipe, Sampler, Noise, EmptyNegative, ContextLatents, FinalSigmas  string
	GuidanceThreshold, SigmaMax, SigmaMin, SigmaData, Rho, SigmaContext float64
	WholeChunks, Reseed, NameControls, BareNegative                     bool
	RoPEFPS, WholeTimesteps, SharedTimestep                             bool
	Schedule                                                            string // empty for Karras's levels, as the sampler's authors space them
	FlowShift                                                           float64
	Sigmas                                                              []float64

	// First holds what differs for the first frame of text2world.
	First struct {
		Model, NegativePrompt string
		Width, Height         int
		Guidance              float64
	}

	Output, OutputDir, SaveLatents, SaveActions, ContactSheet, PreviewFile string

	Precision string

	Machine
	Terminal

	// Former has the values that a batch would have given the job by default, before version 3 of the defaults.
	Former Layer

	preset    string      // the named model whose settings apply, if any
	givenSize image.Point // the sides that were not taken from the table
	shaped    bool        // the input chose the aspect
	layers    []Layer     // those that made it, lowest first
	asked     []Layer     // the user's, if the model's files had anything to add to them
}

// Machine says where jobs run and where their models are kept. It changes no result beyond rounding, and no output records it.
type Machine struct {
	Device, CacheDir, Token string
	Threads                 int

	// GPU holds the controls that mean nothing on the CPU alone.
	GPU struct {
		T5Device, TransformerDevice, VAEDevice string // empty for Device
		EngineDir                              string
		T5Kept, TransformerKept                *int // percentages, if given
		LowVRAM, Stream, Graphs, Profile       bool
	}
}

// Terminal says what a command prints, and how it is timed.
type Terminal struct {
	JSON, Quiet, Verbose bool
	Warmup               int
}

// A Part is one of Count, from 0.
type Part struct{ Index, Count int }

func (p Part) String() string { return fmt.Sprintf("%d/%d", p.Index, p.Count) }

// Prompt returns the first prompt as the model reads it.
func (s Settings) Prompt() string { return cmp.Or(s.Refined, s.PromptPrefix+s.Prompts[0]) }

// AwaitsRefinement reports whether the prompt has yet to be rewritten.
func (s Settings) AwaitsRefinement() bool {
	return (s.Refine || s.RefineModel != "") && s.Refined == ""
}

// PromptsToGuard returns the prompts, each after any prefix that is not the model's own, and the rewritten one if there is one.
func (s Settings) PromptsToGuard() (prompts []string) {
	for _, prompt := range s.Prompts {
		if !s.Origin("prompt-prefix").BuiltIn {
			prompt = s.PromptPrefix + prompt
		}
		prompts = append(prompts, prompt)
	}
	if s.Refined != "" {
		prompts = append(prompts, s.Refined)
	}
	return prompts
}

// ForPrompt returns the job for the i-th prompt alone.
func (s Settings) ForPrompt(i int) Settings {
	if s.NegativePrompts != nil {
		s.NegativePrompt = s.NegativePrompts[i]
		if s.TwoStage() && !s.Given("image-negative-prompt") {
			s.First.NegativePrompt = s.NegativePrompt
		}
	}
	s.Prompts, s.NegativePrompts = s.Prompts[i:i+1], nil
	return s
}

// Guided reports whether each step takes a second pass, for the negative prompt.
func (s Settings) Guided() bool {
	return s.Guidance > s.GuidanceThreshold || s.Guidance < s.Family.Unguided
}

// TwoStage reports whether another model draws the clip's first frame.
func (s Settings) TwoStage() bool { return s.Task == Text2World && s.First.Model != "" }

// Window returns the number of frames in each chunk. That is 4k+1 even if a steered clip's length is not.
func (s Settings) Window() int {
	if s.WholeChunks && s.Frames > 1 {
		return s.ChunkFrames
	}
	return min((s.Frames+frameUnit-2)/frameUnit*frameUnit+1, s.ChunkFrames)
}

// Chunks returns the number of chunks. Each after the first repeats CondFrames frames.
func (s Settings) Chunks() int {
	if s.Frames <= s.ChunkFrames {
		return 1
	}
	fresh := s.ChunkFrames - s.CondFrames
	return 1 + (s.Frames-s.ChunkFrames+fresh-1)/fresh
}

// InputFrames returns the number of context frames in the first chunk.
func (s Settings) InputFrames() int {
	switch {
	case s.Task == Txt2Img, s.Task == Text2World && !s.TwoStage(), s.Task == Transfer && s.Image == "":
		return 0
	case s.Mode == Inverse:
		return s.Window()
	case s.Video == "", s.Task == Action:
		return 1
	}
	return s.CondFrames
}

// LoRAScale returns the scale of the i-th adapter.
func (s Settings) LoRAScale(i int) float64 {
	if len(s.LoRAScales) == 0 {
		return 1
	}
	return s.LoRAScales[min(i, len(s.LoRAScales)-1)]
}

// FirstFrame returns the txt2img job with which a job of two stages begins.
func (s Settings) FirstFrame() Settings {
	s.Task, s.Frames, s.ChunkFrames = Txt2Img, 1, 1
	s.Model, s.NegativePrompt, s.Guidance = s.First.Model, s.First.NegativePrompt, s.First.Guidance
	if !s.HasInit() { // which must stay in line with the clip
		s.Width, s.Height = s.First.Width, s.First.Height
	}
	// These belong to the video model.
	s.Transformer, s.Revision, s.Attention, s.EMA, s.LoRAs, s.LoRAScales = "", "", "", false, nil, nil
	s.layers = []Layer{{{Key: "model", Origin: s.Origin("image-model")}, {Key: "prompt", Origin: s.Origin("prompt")}}}
	return s
}

// Origin returns where a key's value came from.
func (s Settings) Origin(key string) Origin {
	for _, layer := range slices.Backward(s.layers) {
		if e, ok := layer.Find(key); ok {
			return e.Origin
		}
	}
	return Origin{}
}
