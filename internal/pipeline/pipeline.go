// Package pipeline makes frames from a prompt: text, then the denoising loop, then the VAE. It is the same for every family.
//
// Latents are [frames, height, width, channels] here. Only noise and saved
// latents are channels-first, because the references' are.
package pipeline

import (
	"context"
	"errors"
	"image"
	"slices"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
	"cosmos/internal/vae"
)

// A Pipeline is a model on a device. It runs one job at a time.
type Pipeline struct {
	model       family.Model
	encoder     family.TextEncoder
	transformer family.Transformer
	second      family.Transformer // on another card, or nil
	vae         vae.Autoencoder

	placement                                          Placement
	textDevice, denoiseDevice, secondDevice, vaeDevice *family.Device

	fits map[footprint]fit // of the jobs that Fit has passed

	monitor  *Monitor
	texts    map[string]tensor.Tensor // the conditioning that was last prepared, by [textKey]
	upcoming []family.Spec            // the jobs whose conditioning there was no memory for

	prepared   []family.Spec              // the jobs that are expected next
	noiseAhead map[noiseKey]func() *noise // that of the chunk that is expected next, if any

	// Cache, if set, keeps this text encoder's conditioning from one process to the next.
	Cache TextCache
	// Preview, if set, is shown a rough picture of some frames at each step.
	Preview func([]*image.NRGBA) error
}

// New returns a pipeline, which the caller must close before the model.
func New(m *model.Model, device backend.Device, precision tensor.DType, monitor *Monitor) *Pipeline {
	place := placementOf(device)
	p := &Pipeline{
		model: m.Model, placement: place, fits: map[footprint]fit{}, monitor: monitor,
		textDevice:    &family.Device{Device: place.T5, Precision: precision},
		denoiseDevice: &family.Device{Device: place.Device, Precision: precision},
		secondDevice:  &family.Device{Device: place.Second, Precision: precision},
		vaeDevice:     &family.Device{Device: place.VAE, Precision: precision},
	}
	p.vae = vae.Autoencoder{Config: m.VAE.Config, Weights: p.vaeDevice.Place(m.VAE.Weights)}
	if m.Model != nil {
		p.encoder, p.transformer = m.TextEncoder(p.textDevice), m.Transformer(p.denoiseDevice)
	}
	if m.Model != nil && place.Second != nil {
		p.second = m.Transformer(p.secondDevice)
	}
	return p
}

// Close frees the weights on the device. A later job loads them again.
func (p *Pipeline) Close() (err error) {
	for _, w := range slices.Concat(p.textDevice.Placed(), p.denoiseDevice.Placed(), p.secondDevice.Placed(), p.vaeDevice.Placed()) {
		err = errors.Join(err, w.Release())
	}
	return err
}

// chunk describes each of a job's chunks.
func (p *Pipeline) chunk(s family.Spec) family.Chunk {
	return family.Chunk{Spec: s, Latents: LatentShape(p.vae.Config, s), Passes: s.Passes()}
}

// LatentShape returns the shape of each of a job's chunks.
func LatentShape(c vae.Config, s family.Spec) tensor.Shape {
	return tensor.Shape{vae.LatentFrames(s.Window), s.Height / c.Scale(), s.Width / c.Scale(), c.Channels}
}

// A Sink receives a job's results as they are made.
type Sink interface {
	// Latents is given each chunk's, before they are decoded.
	Latents(tensor.Tensor) error
	// Actions is given those that each chunk predicts, as [steps, width], before its latents.
	Actions(tensor.Tensor) error
	Frame(*image.NRGBA) error
}

// Generate runs a job with one prompt. input has its context frames, at its size.
func (p *Pipeline) Generate(ctx context.Context, s family.Spec, input []*image.NRGBA, sink Sink) error {
	return p.Resume(ctx, s, Input{Frames: input}, new(Progress), sink)
}

// Finished returns the latents of a finished chunk, which may be on the disk.
type Finished func() (tensor.Tensor, error)

// InMemory returns a finished chunk that holds its latents.
func InMemory(latents tensor.Tensor) Finished {
	return func() (tensor.Tensor, error) { return latents, nil }
}

// Progress is the sampling that a job has behind it.
type Progress struct {
	Chunks  []Finished      // a sink that has saved one may replace it, to free its memory
	Actions []tensor.Tensor // that each of those predicted, if the job predicts any
	Sampler scheduler.State // within the next
}

// Resume is Generate for a job that may have been stopped before. It keeps progress up to date, however it
// ends. The sink gets all the job's results: finished chunks are decoded again, but not sampled again.
func (p *Pipeline) Resume(ctx context.Context, s family.Spec, input Input, progress *Progress, sink Sink) error {
	if err := p.applyFit(ctx, s); err != nil {
		return err
	}
	text, err := p.encodeText(ctx, s)
	if err != nil {
		return err
	}
	joiner := &chunkJoiner{Pipeline: p, spec: s, emit: sink.Frame}
	for chunk := range s.Chunks {
		if chunk == len(progress.Chunks) {
			sample, err := p.sample(ctx, s, chunk, text, input, &progress.Sampler)
			if err != nil {
				return err
			}
			shape := p.chunk(s).Latents
			*progress = Progress{Chunks: append(progress.Chunks, InMemory(tensor.Of(sample[:shape.Len()], shape...))), Actions: progress.Actions}
			if s.PredictsActions {
				progress.Actions = append(progress.Actions, predictedActions(s, chunk, sample[shape.Len():]))
			}
		}
		if s.PredictsActions {
			if err := sink.Actions(progress.Actions[chunk]); err != nil {
				return err
			}
		}
		latents, err := progress.Chunks[chunk]()
		if err != nil {
			return err
		}
		if err := sink.Latents(latents); err != nil {
			return err
		}
		if err := joiner.decodeAndFinish(ctx, latents, input.Finish); err != nil {
			return err
		}
		input.Frames = joiner.tail
	}
	return nil
}

// Decode makes the frames that Generate did, or would have, from the latents of its chunks.
func (p *Pipeline) Decode(ctx context.Context, s family.Spec, chunks []tensor.Tensor, finish Finisher, emit func(*image.NRGBA) error) error {
	joiner := &chunkJoiner{Pipeline: p, spec: s, emit: emit}
	for _, latents := range chunks {
		if err := joiner.decodeAndFinish(ctx, latents, finish); err != nil {
			return err
		}
	}
	return nil
}
