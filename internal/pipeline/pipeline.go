// Package pipeline makes frames from a prompt: text, then the denoising loop, then the VAE.
//
// Latents are [frames, height, width, channels] here. Only noise and saved
// latents are channels-first, because the reference's are.
package pipeline

import (
	"context"
	"errors"
	"image"
	"sync"

	"cosmos/internal/backend"
	"cosmos/internal/dit"
	"cosmos/internal/model"
	"cosmos/internal/nn"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
	"cosmos/internal/t5"
	"cosmos/internal/tensor"
	"cosmos/internal/tokenizer"
	"cosmos/internal/vae"
	"cosmos/internal/weights"
)

// A Pipeline is a model on a device. It runs one job at a time.
type Pipeline struct {
	tokenizer   *tokenizer.Tokenizer
	hint        func(prompt string) string
	encoder     t5.Encoder
	transformer dit.Transformer
	vae         vae.Autoencoder

	kept     *int              // see Placement
	streamed map[footprint]int // the transformer's blocks, for the jobs that Fit has passed
	slowInt8 sync.Once         // its warning

	monitor *Monitor
	texts   map[textKey][]float32 // those that were last prepared

	// Cache, if set, keeps this text encoder's states from one process to the next.
	Cache TextCache
}

// New returns a pipeline, which the caller must close before the model.
func New(m *model.Model, device backend.Device, precision tensor.DType, monitor *Monitor) *Pipeline {
	place := placementOf(device)
	on := func(device backend.Device, src weights.Source) *nn.Weights {
		return &nn.Weights{Source: src, Device: device, Precision: precision}
	}
	return &Pipeline{
		tokenizer:   m.Tokenizer,
		hint:        m.Hint,
		encoder:     t5.Encoder{Config: m.TextEncoder.Config, Weights: on(place.T5, m.TextEncoder.Weights), Kept: share(place.T5Kept, m.TextEncoder.Config.Layers)},
		transformer: dit.Transformer{Config: m.Transformer.Config, Weights: on(place.Device, m.Transformer.Weights)},
		vae:         vae.Autoencoder{Config: m.VAE.Config, Weights: on(place.VAE, m.VAE.Weights)},
		kept:        place.TransformerKept,
		streamed:    map[footprint]int{},
		monitor:     monitor,
	}
}

// Close frees the weights on the device. A later job loads them again.
func (p *Pipeline) Close() error {
	return errors.Join(p.encoder.Weights.Release(), p.transformer.Weights.Release(), p.vae.Weights.Release())
}

// A Sink receives a job's results as they are made.
type Sink interface {
	// Latents is given each chunk's, before they are decoded.
	Latents(tensor.Tensor) error
	Frame(*image.NRGBA) error
}

// Generate runs a job with one prompt. input has its context frames, at its size.
func (p *Pipeline) Generate(ctx context.Context, s settings.Settings, input []*image.NRGBA, sink Sink) error {
	return p.Resume(ctx, s, input, new(Progress), sink)
}

// Progress is the sampling that a job has behind it.
type Progress struct {
	Chunks  []tensor.Tensor // the latents of those that are finished
	Sampler scheduler.State // within the next
}

// Resume is Generate for a job that may have been stopped before. It keeps progress up to date, however it
// ends. The sink gets all the job's results: finished chunks are decoded again, but not sampled again.
func (p *Pipeline) Resume(ctx context.Context, s settings.Settings, input []*image.NRGBA, progress *Progress, sink Sink) error {
	if err := p.makeRoom(ctx, s); err != nil {
		return err
	}
	text, err := p.encodeText(ctx, s)
	if err != nil {
		return err
	}
	film := &reel{Pipeline: p, settings: s, emit: sink.Frame}
	for chunk := range s.Chunks() {
		if chunk == len(progress.Chunks) {
			latents, err := p.sample(ctx, s, chunk, text, input, &progress.Sampler)
			if err != nil {
				return err
			}
			*progress = Progress{Chunks: append(progress.Chunks, latents)}
		}
		latents := progress.Chunks[chunk]
		if err := sink.Latents(latents); err != nil {
			return err
		}
		if err := film.decode(ctx, latents); err != nil {
			return err
		}
		input = film.tail
	}
	return nil
}

// Decode makes the frames that Generate did, or would have, from the latents of its chunks.
func (p *Pipeline) Decode(ctx context.Context, s settings.Settings, chunks []tensor.Tensor, emit func(*image.NRGBA) error) error {
	film := &reel{Pipeline: p, settings: s, emit: emit}
	for _, latents := range chunks {
		if err := film.decode(ctx, latents); err != nil {
			return err
		}
	}
	return nil
}
