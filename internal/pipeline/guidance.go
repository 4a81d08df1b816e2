package pipeline

import (
	"context"
	"errors"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/family"
	"cosmos/internal/scheduler"
)

// sessions are the transformer on one card, or on each of two.
type sessions struct {
	family.Session
	second family.Session // for the negative prompt; nil with one card
	chunk  family.Chunk
}

func (p *Pipeline) openSessions(ctx context.Context, c family.Chunk) sessions {
	if p.second == nil || c.Passes == 1 {
		return sessions{Session: p.transformer.Open(ctx, c), chunk: c}
	}
	// The observer is not for two goroutines, so the first card reports for both.
	first, second := c, c
	first.Passes, first.Tick = 1, func() { c.Tick(); c.Tick() }
	second.Passes, second.Tick = 1, func() {}
	return sessions{p.transformer.Open(ctx, first), p.second.Open(ctx, second), c}
}

func (s sessions) Close() error {
	if s.second == nil {
		return s.Session.Close()
	}
	return errors.Join(s.Session.Close(), s.second.Close())
}

// denoiser returns the estimate of the clean sample, with guidance if the job has it.
func (s sessions) denoiser(ctx context.Context, t text) scheduler.Denoiser {
	cond, scale := estimate(ctx, s.Session, t.prompt, false), float32(s.chunk.Guidance)
	switch {
	case s.second != nil:
		return scheduler.GuideAtOnce(cond, estimate(ctx, s.second, t.negative, true), scale)
	case s.chunk.Guided:
		return scheduler.Guide(cond, estimate(ctx, s.Session, t.negative, true), scale)
	}
	return cond
}

// estimate returns the denoiser for one text.
func estimate(ctx context.Context, session family.Session, text tensor.Tensor, negative bool) scheduler.Denoiser {
	network := session.Network(ctx, text, negative)
	return hold(scheduler.Precondition(func(ctx context.Context, out, in []float32, t float64) error {
		if err := network(ctx, out, in, t); err != nil {
			return err
		}
		return finite(DenoiseStage, out)
	}), session.Context())
}
