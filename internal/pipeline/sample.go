package pipeline

import (
	"context"
	"image"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
)

// sample returns the latents of one chunk, which continues the input's frames if there are any, and then any actions
// that it predicts. It starts from noise unless the state has steps behind it.
func (p *Pipeline) sample(ctx context.Context, s family.Spec, index int, t text, input Input, state *scheduler.State) (_ []float32, err error) {
	c := p.chunk(s)
	if c.Plan, err = scheduler.New(s.Sampler); err != nil {
		return nil, err
	}
	frames, err := p.steer(ctx, &c, index, input)
	if err != nil {
		return nil, err
	}
	noise := p.noiseFor(s, index)
	if len(frames) > 0 {
		if c.Clean, err = p.encodeClean(ctx, s, frames, noise.draw); err != nil {
			return nil, err
		}
	}
	c.Noise, c.Tick = noise.first(), p.monitor.Advance
	start := scheduler.Start{Noise: c.Noise, More: noise.more}
	if start.Clean, err = p.encodeInit(ctx, s, index, input.Init); err != nil {
		return nil, err
	}
	keep, err := p.keepUnmasked(ctx, s, index, input.Mask, start.Clean)
	if err != nil {
		return nil, err
	}

	layers := passesInAStep(s) * p.transformer.Layers() // in a step
	if p.second != nil && s.Guided && s.ControlGuided { // the first card counts each of its two passes twice
		layers += p.transformer.Layers()
	}
	err = p.monitor.run(Phase{Stage: DenoiseStage, Chunk: index, Chunks: s.Chunks, Units: (c.Plan.Steps() - state.Step) * layers}, func() error {
		session := p.openSessions(ctx, c)
		defer session.Close()
		p.drawAhead(s, index)
		var onCard bool
		if input.Mask == nil {
			onCard, err = p.sampleOnCard(ctx, session, t, state, start)
		}
		if !onCard && err == nil {
			denoise := session.denoiser(ctx, t)
			if s.StepCache > 0 {
				denoise = scheduler.Forecast(denoise, s.StepCache, len(c.Clean), &state.Trend, func() { p.monitor.skipStep(layers) })
			}
			err = c.Plan.Sample(ctx, p.previewing(fixContext(keep(denoise), session.Context()), c), state, start)
		}
		if err != nil {
			return err
		}
		return finite(DenoiseStage, tensor.Of(state.X, len(state.X)))
	})
	return state.X, err
}

// passesInAStep counts the pass for the prompt, and any for the negative prompt and without the controls.
func passesInAStep(s family.Spec) int {
	if s.ControlGuided {
		return s.Passes() + 1
	}
	return s.Passes()
}

// encodeClean returns the latents of some frames. With no noise to draw, they are the mean of the VAE's posterior.
func (p *Pipeline) encodeClean(ctx context.Context, s family.Spec, frames []*image.NRGBA, draw func() []float32) ([]float32, error) {
	moments, err := p.encodeOnCanvas(ctx, s, frames)
	if err != nil {
		return nil, err
	}
	var spread []float32
	if s.SampleContext && draw != nil {
		spread = draw() // for the whole chunk, as the reference encodes it whole
	}
	clean := p.vae.Sample(moments, spread).Floats()
	p.vae.Normalize(clean, float32(s.SigmaData))
	return clean, nil
}

// fixContext fixes the estimate of the context frames, which come first.
func fixContext(denoise scheduler.Denoiser, frames []float32) scheduler.Denoiser {
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		err := denoise(ctx, x0, x, sigma)
		copy(x0, frames)
		return err
	}
}
