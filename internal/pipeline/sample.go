package pipeline

import (
	"context"
	"fmt"
	"image"

	"cosmos/internal/scheduler"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
)

// sample returns the latents of one chunk, which continues the input frames if there are any.
// It starts from noise unless the state has steps behind it.
func (p *Pipeline) sample(
	ctx context.Context, s settings.Settings, index int, t text, input []*image.NRGBA, state *scheduler.State,
) (latents tensor.Tensor, err error) {
	c := p.chunk(s)
	if c.Plan, err = s.Plan(); err != nil {
		return latents, err
	}
	draw := noise(s, index, c.Latents)
	if len(input) > 0 {
		if c.Clean, err = p.encodeClean(ctx, s, input, draw); err != nil {
			return latents, err
		}
	}
	c.Noise, c.Tick = draw(), p.monitor.Advance
	start := scheduler.Start{Noise: c.Noise, More: func(x []float32) { copy(x, draw()) }}

	label, layers := "denoising", c.Passes*p.transformer.Layers() // in a step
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
		if err := c.Plan.Sample(ctx, hold(denoise, session.Context()), state, start); err != nil {
			return err
		}
		return finite(DenoiseStage, state.X)
	})
	if err != nil {
		return latents, err
	}
	return tensor.Of(state.X, c.Latents...), nil
}

// encodeClean returns the latents of some frames.
func (p *Pipeline) encodeClean(ctx context.Context, s settings.Settings, frames []*image.NRGBA, draw func() []float32) ([]float32, error) {
	moments, err := p.Encode(ctx, Pixels(frames))
	if err != nil {
		return nil, err
	}
	var spread []float32
	if s.ContextLatents == settings.SampleNoise {
		spread = draw() // for the whole chunk, as the reference encodes it whole
	}
	clean := p.vae.Sample(moments, spread).Floats()
	p.vae.Normalize(clean, float32(s.SigmaData))
	return clean, nil
}

// noise returns a function that draws the chunk's next array of noise.
func noise(s settings.Settings, chunk int, shape tensor.Shape) func() []float32 {
	generator := scheduler.NumPy
	if s.Noise == settings.TorchNoise {
		generator = scheduler.Torch
	}
	fill := generator(uint32(s.Seed), uint32(chunk)) // torch too keeps the low 32 bits
	return func() []float32 {
		t := tensor.New(tensor.F32, shape[3], shape[0], shape[1], shape[2])
		fill(t.Floats())
		return t.Transposed(1).Floats()
	}
}

// hold fixes the estimate of the context frames, which come first.
func hold(denoise scheduler.Denoiser, frames []float32) scheduler.Denoiser {
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		err := denoise(ctx, x0, x, sigma)
		copy(x0, frames)
		return err
	}
}
