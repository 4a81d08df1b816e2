package pipeline

import (
	"context"
	"fmt"
	"image"

	"cosmos/internal/dit"
	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
	"cosmos/internal/vae"
)

// baseFPS is the frame rate at which diffusers' RoPE counts frames one by one.
const baseFPS = 24

// sample returns the latents of one chunk, which continues the input frames if there are any.
// It starts from noise unless the state has steps behind it.
func (p *Pipeline) sample(
	ctx context.Context, s settings.Settings, chunk int, t text, input []*image.NRGBA, state *scheduler.State,
) (tensor.Tensor, error) {
	clip := dit.Clip{Frames: vae.LatentFrames(s.Window()), Height: s.Height / p.vae.Scale(), Width: s.Width / p.vae.Scale(), TimeStep: 1}
	if s.RoPEFPS {
		clip.TimeStep = baseFPS / s.FPS
	}
	draw := noise(s, chunk, clip, p.vae.Channels)

	var known []float32
	if len(input) > 0 {
		moments, err := p.Encode(ctx, Pixels(input))
		if err != nil {
			return tensor.Tensor{}, err
		}
		var spread []float32
		if s.ContextLatents == settings.SampleNoise {
			spread = draw().Floats() // for the whole chunk, as the reference encodes it whole
		}
		clip.Context, known = moments.Shape[0], p.vae.Sample(moments, spread).Floats()
		p.vae.Normalize(known, float32(s.SigmaData))
	}

	latents := draw()
	x := latents.Floats()
	for i := range x {
		x[i] *= float32(s.SigmaMax)
	}
	if state.Step > 0 {
		copy(x, state.X)
	}
	state.X = x
	sampler, sigmas := schedule(s)
	blocks, label := p.transformer.Layers, "denoising" // in a step
	if s.Guided() {
		blocks *= 2
	}
	if s.Chunks() > 1 {
		label = fmt.Sprintf("denoising chunk %d of %d", chunk+1, s.Chunks())
	}

	return latents, p.monitor.run(DenoiseStage, label, (len(sigmas)-1-state.Step)*blocks, func() error {
		transformer := p.transformer
		transformer.Int8 = s.Quantize == settings.Int8
		session := transformer.Open(ctx, clip)
		defer session.Close()
		if s.Guided() {
			session.Share(ctx)
		}
		d := denoiser{session, clip, known, scheduler.Timestep(s.SigmaContext), p.monitor.Advance}
		denoise := d.given(session.Text(ctx, t.prompt, s.MaxTokens))
		if s.Guided() {
			denoise = scheduler.Guide(denoise, d.given(session.Text(ctx, t.negative, s.MaxTokens)), float32(s.Guidance))
		}
		if s.StepCache > 0 {
			denoise = scheduler.Forecast(denoise, s.StepCache, len(known), &state.Trend, func() { p.monitor.skipStep(blocks) })
		}
		if err := sampler(ctx, d.pin(denoise), state, sigmas, nil); err != nil {
			return err
		}
		return finite(DenoiseStage, x)
	})
}

// noise returns a function that draws the chunk's next array of noise.
func noise(s settings.Settings, chunk int, clip dit.Clip, channels int) func() tensor.Tensor {
	generator := scheduler.NumPy
	if s.Noise == settings.TorchNoise {
		generator = scheduler.Torch
	}
	fill := generator(uint32(s.Seed), uint32(chunk)) // torch too keeps the low 32 bits
	return func() tensor.Tensor {
		t := tensor.New(tensor.F32, channels, clip.Frames, clip.Height, clip.Width)
		fill(t.Floats())
		return t.Transposed(1)
	}
}

// schedule returns the job's sampler and noise levels. A step to zero returns the denoiser's x0.
func schedule(s settings.Settings) (scheduler.Sampler, []float64) {
	if s.Sampler != settings.Euler {
		return scheduler.AdamsBashforth, append(scheduler.Karras(s.Steps+1, s.SigmaMax, s.SigmaMin, s.Rho), 0)
	}
	// Unless it goes to zero, the reference's last step stays at sigma-min and changes nothing.
	sigmas := scheduler.Karras(s.Steps, s.SigmaMax, s.SigmaMin, s.Rho)
	if s.FinalSigmas == settings.FinalZero {
		sigmas = append(sigmas, 0)
	}
	return scheduler.Euler, sigmas
}

// A denoiser is the transformer with a chunk's context frames.
type denoiser struct {
	session   *dit.Session
	clip      dit.Clip
	known     []float32 // the context's latents, which come first
	knownTime float64
	tick      func()
}

// given returns the denoiser for a text. The network sees the context frames as they are, at their own timestep.
func (d denoiser) given(text dit.Text) scheduler.Denoiser {
	times := make([]float64, d.clip.Frames)
	return d.pin(scheduler.Precondition(func(ctx context.Context, out, in []float32, t float64) error {
		copy(in, d.known)
		for frame := range times {
			if times[frame] = t; frame < d.clip.Context {
				times[frame] = d.knownTime
			}
		}
		if err := d.session.Forward(ctx, out, in, times, text, d.tick); err != nil {
			return err
		}
		return finite(DenoiseStage, out)
	}))
}

// pin makes the context frames their own estimate.
func (d denoiser) pin(denoise scheduler.Denoiser) scheduler.Denoiser {
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		err := denoise(ctx, x0, x, sigma)
		copy(x0, d.known)
		return err
	}
}
