package pipeline

import (
	"context"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/nn"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
	"cosmos/internal/vae"
)

// Seconds estimates a job's time from the arithmetic of its graphs and the rates of its devices. It reads no weight.
// Steps that the step cache will skip and prompts that are cached still count.
func (p *Pipeline) Seconds(s family.Spec, rate func(backend.Device) (nn.Rate, error)) (seconds float64, err error) {
	plan, err := scheduler.New(s.Sampler)
	if err != nil {
		return 0, err
	}
	c, precision := p.chunk(s), p.vaeDevice.Precision
	coding := vae.Work(p.vae.DecoderGraphs(precision, s.Window, s.Height, s.Width), s.Window).Times(s.Chunks)
	for chunk, frames := range []int{s.InputFrames, s.CondFrames} { // the first chunk's context, and that of the others
		if times := []int{1, s.Chunks - 1}[chunk]; frames > 0 && times > 0 {
			coding = coding.Plus(vae.Work(p.vae.EncoderGraphs(precision, frames, s.Height, s.Width), frames).Times(times))
		}
	}
	inTurn := passesInAStep(s)
	if p.second != nil && s.Guided {
		inTurn--
	}
	if controls := len(s.Controls); controls > 0 {
		coding = coding.Plus(vae.Work(p.vae.EncoderGraphs(precision, s.Window, s.Height, s.Width), s.Window).Times(controls * s.Chunks))
	}
	for _, stage := range []struct {
		device backend.Device
		work   nn.Work
	}{
		{p.textDevice.Device, p.encoder.Work(c).Times(c.Passes)},
		{p.denoiseDevice.Device, p.transformer.Work(c).Times(inTurn * plan.Steps() * s.Chunks)},
		{p.vaeDevice.Device, coding},
	} {
		r, err := rate(stage.device)
		if err != nil {
			return 0, err
		}
		seconds += r.Seconds(stage.work)
	}
	return seconds, nil
}

// Memory returns the most that any stage of a job takes on its device, with the weights that stay there. It reads no weight.
func (p *Pipeline) Memory(ctx context.Context, s family.Spec) (bytes int64, err error) {
	needs, err := p.needs(ctx, s)
	for _, need := range needs {
		bytes = max(bytes, need.Bytes(need.streamed)+need.mapped)
	}
	return bytes, err
}
