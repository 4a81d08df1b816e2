package pipeline

import (
	"context"
	"fmt"
	"image"

	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
)

// sample returns the latents of one chunk, which continues the input's frames if there are any, and then any actions
// that it predicts. It starts from noise unless the state has steps behind it.
func (p *Pipeline) sample(ctx context.Context, s settings.Settings, index int, t text, input Input, state *scheduler.State) (_ []float32, err error) {
	c := p.chunk(s)
	if c.Plan, err = s.Plan(); err != nil {
		return nil, err
	}
	frames, err := p.steer(ctx, &c, index, input)
	if err != nil {
		return nil, err
	}
	noise := newNoise(s, index, c.Latents, p.actionShape(s))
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

	label, layers := "denoising", passesInAStep(s)*p.transformer.Layers() // in a step
	if p.second != nil && s.Guided() && s.ControlGuided() {               // the first card counts each of its two passes twice
		layers += p.transformer.Layers()
	}
	if s.Chunks() > 1 {
		label = fmt.Sprintf("denoising chunk %d of %d", index+1, s.Chunks())
	}
	err = p.monitor.run(DenoiseStage, label, (c.Plan.Steps()-state.Step)*layers, func() error {
		session := p.openSessions(ctx, c)
		defer session.Close()
		denoise := session.denoiser(ctx, t)
		if s.StepCache > 0 {
			denoise = scheduler.Forecast(denoise, s.StepCache, len(c.Clean), &state.Trend, func() { p.monitor.skipStep(layers) })
		}
		if err := c.Plan.Sample(ctx, p.sketching(hold(denoise, session.Context()), c), state, start); err != nil {
			return err
		}
		return finite(DenoiseStage, state.X)
	})
	return state.X, err
}

// passesInAStep counts the pass for the prompt, and any for the negative prompt and without the controls.
func passesInAStep(s settings.Settings) int {
	passes := 1
	for _, more := range []bool{s.Guided(), s.ControlGuided()} {
		if more {
			passes++
		}
	}
	return passes
}

// encodeClean returns the latents of some frames. With no noise to draw, they are the mean of the VAE's posterior.
func (p *Pipeline) encodeClean(ctx context.Context, s settings.Settings, frames []*image.NRGBA, draw func() []float32) ([]float32, error) {
	moments, err := p.encodeOnCanvas(ctx, s, frames)
	if err != nil {
		return nil, err
	}
	var spread []float32
	if s.ContextLatents == settings.SampleNoise && draw != nil {
		spread = draw() // for the whole chunk, as the reference encodes it whole
	}
	clean := p.vae.Sample(moments, spread).Floats()
	p.vae.Normalize(clean, float32(s.SigmaData))
	return clean, nil
}

// hold fixes the estimate of the context frames, which come first.
func hold(denoise scheduler.Denoiser, frames []float32) scheduler.Denoiser {
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		err := denoise(ctx, x0, x, sigma)
		copy(x0, frames)
		return err
	}
}
