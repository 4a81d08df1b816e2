// Package family says what the pipeline needs of a model, whatever its architecture.
//
// Each package below this one is a family. It gives a [Family], which the table in package model
// lists, and has its defaults and named models in a file of configs/families.
package family

import (
	"context"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/graph"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/weights"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
)

// A Family says how its models are recognised and opened.
type Family struct {
	Name string // of its file in configs/families
	// Pipelines are the values of _class_name in the index file of its folders.
	Pipelines []string
	// Networks lists its checkpoints, with the transformer first and the VAE last.
	Networks []*checkpoint.Format
	// Text lists those of them that a prompt's conditioning depends on.
	Text []*checkpoint.Format
	// Tokenizers lists their folders. --tokenizer replaces the first.
	Tokenizers []string
	// Extras are other files of its repositories that it reads if they are there.
	Extras []string
	// ExtraBytes, if set, returns what is downloaded with a network besides the tensors that it reads.
	ExtraBytes func(Config) int64
	// Native, if set, finds components, by their folders' names, in a folder that is not in the diffusers layout.
	Native func(Search) map[string]string

	// New checks the files against each other, from their configs and headers.
	New func(*Files) (Model, error)
}

// A Search is what a job says of the checkpoint that it wants from a folder.
type Search struct {
	Folder         string
	Task           settings.Task
	Resolution     string
	AnyResolution  bool // the user gave none
	FPS            float64
	HasTransformer bool // it comes from elsewhere
}

// A Model is the networks of one family, apart from the VAE, which all families share.
type Model interface {
	// CheckTask returns an error if these weights are for another kind of task.
	CheckTask(settings.Task) error
	// Defaults checks that the model can do a job, and returns the settings that its own configs give. It reads no weight.
	Defaults(Spec) (settings.Layer, error)
	// Tokenize returns the job's prompt, or its negative prompt.
	Tokenize(s Spec, negative bool) (Prompt, error)

	TextEncoder(on *Device) TextEncoder
	Transformer(on *Device) Transformer
}

// WholePrompts is a [Model] whose references cut no prompt.
type WholePrompts interface {
	// SequenceLength returns the job's MaxTokens, lengthened until it holds the prompt and the negative prompt.
	SequenceLength(Spec) (int, error)
}

// A Device is where one stage's networks run.
type Device struct {
	backend.Device
	Precision tensor.DType

	placed []*nn.Weights
}

// Place returns a checkpoint's weights for this device, which loads each when it is first needed.
func (d *Device) Place(src weights.Source) *nn.Weights {
	w := &nn.Weights{Source: src, Device: d.Device, Precision: d.Precision}
	d.placed = append(d.placed, w)
	return w
}

// Placed returns all that Place did.
func (d *Device) Placed() []*nn.Weights { return d.placed }

// A Prompt is a text as a model's encoder takes it. One with no tokens at all is not encoded, and its conditioning is empty.
type Prompt struct {
	Tokens []int
	// Queries are the tokens of a second tokenizer, and Weights say how much each of those counts. Most families have neither.
	Queries []int
	Weights []float32

	// Warnings say what the model will not see of the text.
	Warnings []string
}

// A Network is what the pipeline asks of each network, to plan its memory and time.
type Network interface {
	// Layers is the number of times that a pass reports progress, and the most that can be streamed.
	Layers() int
	// Stream makes so many layers pass through the device at each use, and not stay on it.
	Stream(layers int) error
	// Need returns the memory that a job takes.
	Need(context.Context, Chunk) (nn.Need, error)
	// Graphs returns all that a device with fixed shapes may compile for jobs of this size, whatever their prompts.
	Graphs(Chunk) []*graph.Graph
	// Work returns that of one pass. It must need no tokenizer, and so may guess a prompt's length.
	Work(Chunk) nn.Work
}

// A TextEncoder turns prompts into conditioning, which is a flat tensor in a layout that its family's transformer knows.
type TextEncoder interface {
	Network
	// Size returns the rows that a prompt takes in a pass, and the bytes of its conditioning.
	Size(Prompt) (rows int, bytes int64)
	// Encode reads its weights once for all the prompts, and calls tick after each layer.
	// A prompt's conditioning does not depend on the others.
	Encode(ctx context.Context, prompts []Prompt, tick func()) ([]tensor.Tensor, error)
}

// A Transformer predicts the velocity of a noisy chunk.
type Transformer interface {
	Network
	// Open returns a session, which the caller must close. Its errors are reported by its passes.
	Open(context.Context, Chunk) Session
}

// An Actor is a [Transformer] that can predict actions. They follow the latents in its samples, as [horizon, ActionDim].
type Actor interface{ ActionDim() int }

// A Pass writes to out the transformer's output for its session's input. With no out, it leaves that in the session's port.
type Pass func(ctx context.Context, out []float32) error

// A Session is a transformer that is ready for one chunk.
type Session interface {
	// Pass returns the transformer with a prompt's conditioning, or with a negative prompt's.
	Pass(ctx context.Context, text tensor.Tensor, negative bool) Pass
	// SetInput sends the device a sample at flow time t, for all the passes that follow. It starts with [Chunk.Clean].
	// With no sample, they take the one that is in the port.
	SetInput(in []float32, t float64)
	// Ports returns nil if the samples must pass through the host.
	Ports() *nn.Ports
	// Context returns the values at which the estimate of the context frames is held.
	Context() []float32
	Close() error
}

// A Chunk is the part of a job that is sampled at once.
type Chunk struct {
	Spec
	// Latents is the shape of the sample: [frames, height, width, channels].
	Latents tensor.Shape
	// Passes is the number of prompts whose conditioning the device holds at once.
	Passes int

	// The rest is set only for [Transformer.Open].
	Clean          []float32   // the latents of the context, which are the first frames of the sample
	ControlLatents [][]float32 // in the order of [Steering.Controls]
	Actions        []float32   // [horizon, action width], if they are given
	Noise          []float32   // that the sample starts from
	Plan           scheduler.Plan
	Tick           func() // to call after each layer
}

// CleanFrames returns the number of latent frames in the context.
func (c Chunk) CleanFrames() int { return len(c.Clean) / c.Latents[1:].Len() }
