package settings

import (
	"fmt"

	"cosmos/internal/scheduler"
)

// Limits, all far above real use.
const (
	MaxSide        = 8192
	MaxFrames      = 100_001
	maxSteps       = 10_000
	maxCount       = 1_000_000
	MaxTokens      = 32_768
	MaxActionWidth = 256
)

// fastStepCache halves the passes of 35 steps on the demo model.
const fastStepCache = 0.1

var (
	clips      = []Task{Video2World, Text2World, Action, Transfer}
	chained    = []Task{Video2World, Text2World, Transfer}
	reading    = []Task{Video2World, Action, Transfer}
	continuing = []Task{Video2World}
	described  = []Task{Txt2Img, Video2World, Text2World, Transfer}
	acting     = []Task{Action}
	controlled = []Task{Transfer}
	twoStage   = []Task{Text2World}
)

// Keys lists all the settings, bound to the fields of s.
func (s *Settings) Keys() []Key {
	var keys []Key
	var group string
	var shared Trait // by the keys that follow
	add := func(name string, v Value, tasks []Task, help string, attributes ...attribute) {
		keys = append(keys, Key{Name: name, Value: v, Tasks: tasks, Help: help, Group: group, traits: shared})
		for _, a := range attributes {
			a.addTo(&keys[len(keys)-1])
		}
	}

	group = "Text"
	add("prompt", list(&s.Prompts, text), nil, "what to generate; repeat it for several", PerJob|Common|CommonToMany)
	add("prompt-file", path(&s.PromptFile), nil, "a file whose whole text is the prompt", Folded|PromptFile|PerJob)
	add("negative-prompt", text(&s.NegativePrompt), nil, "what to steer away from (default: the recipe's)", RecordsZero|Common)
	add("negative-prompt-file", path(&s.NegativePromptFile), nil, "a file whose whole text is the negative prompt", Folded|PromptFile)
	add("negative-prompts", list(&s.NegativePrompts, text), nil, "a negative prompt for each prompt, in their order", Folded|PerJob)
	add("prompt-prefix", text(&s.PromptPrefix), nil, "text that goes before each prompt (default: the model's)")
	add("prompt-weights", onOff(&s.PromptWeights), nil, "read (words:1.5) as a weight, as ComfyUI does (default: the recipe's)")
	add("omit-duration", onOff(&s.OmitDuration), nil, "do not add the clip's length and frame rate to the prompt", needsClip)
	add("omit-resolution", onOff(&s.OmitResolution), nil, "do not add the size to the prompt")
	add("max-sequence-length", whole(&s.MaxTokens, 2, MaxTokens), nil, "cut or pad prompts to this many tokens", Graph)
	add("refine", onOff(&s.Refine), described, "rewrite the prompt at length, with the model's own reasoner")
	add("refine-model", path(&s.RefineModel), described, "rewrite it with this reasoner, or with the model of this name at --refine-url", Writer)
	add("refine-url", text(&s.RefineURL), described, "an OpenAI-compatible server that rewrites the prompt", Local)
	add("refined-prompt", text(&s.Refined), described, "the rewritten prompt, as an output records it", PerJob)

	group = "Input"
	add("image", path(&s.Image), reading, "the picture that the clip starts from", Input|PerJob|Common)
	add("video", path(&s.Video), reading, "the input video, or a folder of frames", Input|Video|PerJob|Common)
	add("cond-frames", whole(&s.CondFrames, 1, MaxFrames), chained, "how many frames of --video are the context: 4k+1", Graph, needsSeveralFrames)
	add("context-first", onOff(&s.ContextFirst), continuing, "take the context from the start of --video, not its end (default: the model's)", needsVideoEnd)
	add("resample", onOff(&s.Resample), reading, "read --video at --fps, so that motion keeps its speed", needsVideo)
	add("video-start", number(&s.VideoStart, 0, 1e7), clips, "leave out the video before this many seconds", PerJob, needsAnyVideo)
	add("video-end", number(&s.VideoEnd, 0.001, 1e7), clips, "leave out the video from this many seconds on", PerJob, needsAnyVideo)
	add("time-window", part(&s.TimeWindow), continuing, "take the context from the I-th of N evenly spaced windows, counting from 0", PerJob, needsVideoToContinue)
	add("brightness", number(&s.Brightness, 0.01, 100), continuing, "multiply the input's levels by this", Variant, needsContext)
	add("as-displayed", onOff(&s.AsDisplayed), reading, "deinterlace the input, apply its colour profile, and refuse it if it is damaged", needsInput)
	add("fit", choice(&s.Fit, Crop, Pad, Stretch, Interpolate), nil, "how the input is brought to size", needsPicture, needsAnyInput, needsFitOfActions)
	add("init-image", path(&s.InitImage), []Task{Txt2Img}, "a picture to redraw", Input|PerJob|Common)
	add("init-video", path(&s.InitVideo), []Task{Text2World, Video2World}, "a video, or a folder of frames, to restyle", Input|Video|PerJob|Common)
	add("strength", number(&s.Strength, 0.01, 1), []Task{Txt2Img, Text2World, Video2World}, "how much to redraw, up to 1 (default: 0.6, or the recipe's)", PerJob|Common|CommonToMany, needsInit)
	add("mask", path(&s.Mask), described, "a picture or a clip: white is redrawn, black kept", Input|Video|PerJob|Common|CommonToMany)
	add("mask-offset", offset(&s.MaskOffset), chained, "seconds to add to --video-start and --video-end for the mask", PerJob, needsMask)
	add("every-frame", onOff(&s.EveryFrame), chained, "redraw each frame of the source, at its own rate and length (default: with --mask)", needsSourceClip)
	add("source-size", onOff(&s.SourceSize), described, "scale the result to the source's size (default: with --mask and no size)", needsSource)

	group = "Actions"
	add("mode", choice(&s.Mode, Forward, Inverse, Policy), acting, "actions to video, video to actions, or a picture to both", PerJob|NamesTask|Common|CommonToMany)
	add("domain", name(&s.Domain), acting, "the kind of agent, such as av or droid_lerobot, or its number", Common)
	add("action-width", whole(&s.DomainWidth, 1, MaxActionWidth), acting, "the values in an action (default: the domain's, or the file's)")
	add("actions", path(&s.ActionsFile), acting, "a JSON, CSV or .npy file with a row for each step", Input|PerJob|NamesTask|Common)
	add("action-stats", path(&s.ActionStats), acting, "the data set's q01 and q99, to work in its units", Input|PerJob|Common)
	add("horizon", whole(&s.Horizon, 1, 1000), acting, "the actions in each chunk, a multiple of 4 (default: the model's)")
	add("from-end", onOff(&s.FromEnd), acting, "go on from the last frame of --video, not its first", needsStartFrame)
	add("view-point", name(&s.ViewPoint), acting, "where the camera is, such as ego_view or wrist_view")

	group = "Controls"
	strengths := []string{"very_low", "low", "medium", "high", "very_high"}
	add("control", list(&s.ControlTexts, control), controlled, "edge, blur, depth, seg or wsm, and its video; edge and blur can come from --video", Input|Video|PerJob|NamesTask|Common|CommonToMany)
	add("control-weight", list(&s.ControlWeights, weight), controlled, "the weight of each control, in their order (default: equal)", PerJob)
	add("control-offset", list(&s.ControlOffsets, offset), controlled, "seconds to add to --video-start and --video-end for each control, in their order", PerJob)
	add("control-guidance", number(&s.ControlGuidance, 0, 100), controlled, "how hard to follow the controls; 1 is no guidance (default: the recipe's)")
	add("edge-threshold", choice(&s.EdgeThreshold, strengths...), controlled, "higher finds fewer edges", needsControl("edge"))
	add("blur-strength", choice(&s.BlurStrength, strengths...), controlled, "higher keeps less detail", needsControl("blur"))
	add("depth-values", choice(&s.DepthValues, Auto, Distance, Inverse, Levels), controlled,
		"what a depth control holds; auto is distance for grey of more than 8 bits", needsDepth)

	group = "Size"
	add("width", whole(&s.Width, 1, MaxSide), nil, "a multiple of 16 (default: the model's)", Graph|Common)
	add("height", whole(&s.Height, 1, MaxSide), nil, "a multiple of 16 (default: the model's)", Graph|Common)
	add("aspect", choice(&s.Aspect, Auto, "16:9", "9:16", "4:3", "3:4", "1:1"), nil, "the shape of a trained size, such as 16:9 or 1:1; auto follows the input", Folded|Graph|Common, needsFreeSide)
	add("resolution", choice(&s.Resolution, resolutions()...), nil, "the row of sizes that --aspect picks from", Folded|Graph)
	add("num-frames", whole(&s.Frames, 1, MaxFrames), clips, "frames, context included: 4k+1 (default: one chunk)", Graph|Common)
	add("chunk-frames", whole(&s.ChunkFrames, 1, MaxFrames), chained, "longer clips are chained from chunks of this many frames (default: the model's)", Graph)
	add("fps", number(&s.FPS, 0.1, 240), clips, "frames a second (default: the model's)")
	add("bt601", onOff(&s.BT601), clips, "give a video BT.601's colour matrix, not BT.709's (default: for a redrawn LeRobot episode)", needsMovie)

	group = "Sampling"
	add("steps", whole(&s.Steps, 1, maxSteps), nil, "denoising steps", Common)
	add("guidance-scale", number(&s.Guidance, 0, 1000), nil, "how hard to follow the prompt, on the model card's scale (default: the recipe's)", RecordsZero|Common)
	add("seed", seeds(s), nil, "seed of the noise, several with commas, or random (default 0)", RecordsZero|Variant|Common|CommonToMany)
	add("flow-shift", number(&s.FlowShift, 0.01, 1000), nil, "the shift of a flow schedule; more spends more steps on high noise")
	add("count", whole(&s.Count, 1, maxCount), nil, "outputs for each prompt, with seeds that count up", Folded|PerJob|Variant|Common)
	add("recipe", choice(&s.Recipe, Recipes()...), nil, "whose conventions to follow")

	group = "Approximation"
	add("fast", onOff(&s.Fast), nil, fmt.Sprintf("skip about half the steps, as --step-cache %g does", fastStepCache), Folded|Common|CommonToMany)
	add("step-cache", number(&s.StepCache, 0, 1), nil, "skip steps until the network's output is expected to have moved by this share")
	add("quantize", choice(&s.Quantize, "none", Int8), nil, "8-bit arithmetic in the linear layers of the transformer and the text encoder")
	add("rotate-int8", onOff(&s.RotateInt8), nil, "rotate before rounding, which tames outliers (default: on); false rounds the transformer alone", needsInt8)

	group = "Model"
	add("model", path(&s.Model), nil, "a folder, a hub id, or a name such as 2b or 14b", Weights|Model|Graph|Common|CommonToMany)
	add("preset", choice(&s.Preset, Presets()...), nil, "take the sizes of a named model, such as 2b-480p-10fps", Folded|Graph)
	add("revision", text(&s.Revision), nil, "branch, tag or commit on the hub", Weights|Graph, needsHub)
	add("transformer", path(&s.Transformer), nil, "a checkpoint that replaces the model's", Weights|Graph)
	add("text-encoder", path(&s.TextEncoder), nil, "a checkpoint that replaces the model's", Weights|Graph)
	add("vae", path(&s.VAE), nil, "a checkpoint that replaces the model's", Weights|Graph)
	add("tokenizer", path(&s.Tokenizer), nil, "a tokenizer that replaces the model's", Weights|Graph)
	add("attention", choice(&s.Attention, Dense, Natten), clips, "the self-attention that the weights were trained with (default: the model's)")
	add("ema", onOff(&s.EMA), nil, "use a training checkpoint's moving average")
	add("lora", list(&s.LoRAs, path), nil, "an adapter to merge; repeat it for several", Weights|Common)
	add("lora-scale", list(&s.LoRAScales, scale), nil, "the scale of all adapters, or repeated for each (default 1)", needsLoRA)
	add("lora-alpha", number(&s.LoRAAlpha, 0, 1e6), nil, "the adapters' alpha (default: the file's, or its rank)", needsLoRA)
	add("strict-lora", onOff(&s.StrictLoRA), nil, "heed the alpha and model in an adapter's header, and refuse one that changes nothing", needsLoRA)

	group = "First frame"
	add("image-model", path(&s.First.Model), twoStage, "the model that draws the first frame (default: --model)", Weights|Model|Graph)
	add("image-width", whole(&s.First.Width, 1, MaxSide), twoStage, "its width (default: as for txt2img)", Graph, needsFirstFrameSize)
	add("image-height", whole(&s.First.Height, 1, MaxSide), twoStage, "its height (default: as for txt2img)", Graph, needsFirstFrameSize)
	add("image-guidance-scale", number(&s.First.Guidance, 0, 1000), twoStage, "its guidance (default: as for txt2img)", RecordsZero)
	add("image-negative-prompt", text(&s.First.NegativePrompt), twoStage, "its negative prompt (default: as for txt2img)", RecordsZero)

	group = RecipeGroup
	add("sampler", choice(&s.Sampler, scheduler.Samplers()...), nil, "the solver, such as ab2, euler, unipc or er_sde")
	add("schedule", choice(&s.Schedule, scheduler.Schedules()...), nil, "how the noise levels are spaced")
	add("sigmas", list(&s.Sigmas, level), nil, "a level of a fixed schedule; repeat it for each")
	add("noise", choice(&s.Noise, "numpy", TorchNoise), nil, "whose random numbers a seed gives")
	add("guidance-threshold", number(&s.GuidanceThreshold, 0, 1000), nil, "guidance is off at this scale or less", RecordsZero)
	add("empty-negative", choice(&s.EmptyNegative, ZeroText, "encode"), nil, "what an empty negative prompt becomes", needsGuidance, needsEmptyNegative)
	add("sigma-max", number(&s.SigmaMax, 1e-6, 1e6), nil, "the first noise level")
	add("sigma-min", number(&s.SigmaMin, 1e-6, 1e6), nil, "the last noise level")
	add("sigma-data", number(&s.SigmaData, 1e-6, 1e6), nil, "the latents' deviation")
	add("rho", number(&s.Rho, 0.1, 100), nil, "the exponent of the noise schedule")
	add("final-sigmas-type", choice(&s.FinalSigmas, "sigma_min", FinalZero), nil, "where Euler's last step ends", needsEuler)
	add("whole-timesteps", onOff(&s.WholeTimesteps), nil, "cut the network's timestep to whole thousandths")
	add("reseed", onOff(&s.Reseed), nil, "start each chunk's and each step's noise from a seed of its own")
	add("name-controls", onOff(&s.NameControls), controlled, "end the prompt with a sentence that names the controls")
	add("ordered-blur", onOff(&s.OrderedBlur), controlled, "number the blur's strengths as NVIDIA does now; false swaps the two lowest and the two highest", needsBlur)
	add("bare-negative", onOff(&s.BareNegative), nil, "add nothing about the clip's length and size to the negative prompt", needsGuidance)
	add("whole-chunks", onOff(&s.WholeChunks), controlled, "sample a whole chunk even for a shorter clip")
	add("canvas-width", whole(&s.CanvasWidth, 1, MaxSide), acting, "what the input is padded to (default: by --resolution)")
	add("canvas-height", whole(&s.CanvasHeight, 1, MaxSide), acting, "what the input is padded to (default: by --resolution)")
	add("sigma-conditioning", number(&s.SigmaContext, 0, 1e6), clips, "the noise level claimed for context frames", RecordsZero, needsContextFrames)
	add("shared-timestep", onOff(&s.SharedTimestep), clips, "give context frames the noise level of the other frames", needsContextFrames)
	add("context-latents", choice(&s.ContextLatents, "mean", SampleNoise), clips, "what is taken of the VAE's posterior", needsContextFrames)
	add("rope-fps", onOff(&s.RoPEFPS), clips, "scale time in RoPE by 24/fps", RecordsZero)

	group, shared = "Output", Local
	add("output", path(&s.Output), nil, ".png, .jpg, .gif, .mp4, .webm, .apng, or a folder/ (default: named after the prompt)", Output|Result|PerJob|Common)
	add("output-dir", path(&s.OutputDir), nil, "the folder for outputs whose paths are relative", PerProcess|PerJob|CommonToMany)
	add("save-latents", path(&s.SaveLatents), nil, "also write the sampler's result to a safetensors file", Output|Result|PerJob)
	add("contact-sheet", path(&s.ContactSheet), nil, "also write one picture of the whole clip, or of all the images", Output|Result|PerJob)
	add("save-actions", path(&s.SaveActions), acting, "where predicted actions go: .json, .csv or .npy (default: beside the output)", Output|Result|PerJob|Common)
	add("preview", path(&s.PreviewFile), nil, "keep a rough picture of the work in this .png or .jpg", Output|PerJob)
	add("json", onOff(&s.JSON), nil, "print a line of JSON, with stage times, for each output", PerProcess|PerJob)
	add("quiet", onOff(&s.Quiet), nil, "no progress and no stage times", PerProcess|Everywhere)
	add("verbose", onOff(&s.Verbose), nil, "also print the settings and the device", PerProcess|PerJob)

	group, shared = MachineGroup, PerProcess
	add("precision", choice(&s.Precision, Auto, "bf16", "fp32"), nil, "auto is bf16 where the device has it", Graph)
	shared |= Local
	add("device", devices(&s.Device), nil, "where to run; cuda:1 is the second GPU, and cuda:0,cuda:1 runs one job on two", Graph|Common|CommonToMany)
	add("threads", whole(&s.Threads, 0, 1024), nil, "CPU threads (default: all that are allowed)")
	add("warmup", whole(&s.Warmup, 0, 1000), nil, "untimed runs first", PerJob)
	add("cache-dir", path(&s.CacheDir), nil, "the folder of downloaded models (default: Hugging Face's cache)", Everywhere)
	add("engine-dir", path(&s.GPU.EngineDir), nil, "the folder of TensorRT's engines (default: engines, in cosmos's cache)", Graph)
	add("hf-token", text(&s.Token), nil, "the token for gated models (default: $HF_TOKEN, or the stored one)", Secret|Everywhere)
	add("t5-device", device(&s.GPU.T5Device), nil, "where the text encoder runs (default: --device)")
	add("transformer-device", devices(&s.GPU.TransformerDevice), nil, "where the transformer runs (default: --device)")
	add("vae-device", device(&s.GPU.VAEDevice), nil, "where the VAE runs (default: --device)")
	add("low-vram", onOff(&s.GPU.LowVRAM), nil, "keep only the running stage's weights on the GPU")
	add("ws", onOff(&s.GPU.Stream), nil, "stream those of the transformer's weights that the GPU has no room for")
	add("t5-ws-percentage", percent(&s.GPU.T5Kept), nil, "how much of the text encoder stays on the GPU (default 0)")
	add("transformer-ws-percentage", percent(&s.GPU.TransformerKept), nil, "how much of the transformer stays on the GPU (default: all that fits)")
	add("use-cuda-graph", onOff(&s.GPU.Graphs), nil, "record the GPU's work once, and replay it")
	add("nvtx-profile", onOff(&s.GPU.Profile), nil, "mark stages and graphs for NVIDIA's profilers", PerJob)
	return keys
}

// The groups that code tells apart.
const (
	RecipeGroup  = "Recipe"  // few users change these, since a recipe sets them
	MachineGroup = "Machine" // these hold for all the jobs of a process
)
