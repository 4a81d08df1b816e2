package pipeline

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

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
	denoise := s.estimate(ctx, t)
	return fixContext(func(ctx context.Context, x0, x []float32, sigma float64) error {
		if err := denoise(ctx, x0, x, sigma); err != nil {
			return err
		}
		return finite(DenoiseStage, tensor.Of(x0, len(x0)))
	}, s.Context())
}

// estimate shows the transformer the context frames as they are.
func (s sessions) estimate(ctx context.Context, t text) scheduler.Denoiser {
	prompt := s.Pass(ctx, t.prompt, false)
	first := func(ctx context.Context, out, in []float32, t float64) error {
		s.SetInput(in, t)
		return prompt(ctx, out)
	}
	if !s.chunk.Guided {
		return scheduler.Precondition(func(ctx context.Context, out, in []float32, t float64) error {
			copy(in, s.chunk.Clean)
			return first(ctx, out, in, t)
		})
	}

	negative := cmp.Or(s.second, s.Session).Pass(ctx, t.negative, true)
	return scheduler.Guide(func(ctx context.Context, cond, uncond, in []float32, t float64) error {
		copy(in, s.chunk.Clean)
		if s.second == nil {
			if err := first(ctx, cond, in, t); err != nil {
				return err
			}
			return negative(ctx, uncond)
		}
		var otherCard errgroup.Group
		otherCard.Go(func() error {
			s.second.SetInput(in, t)
			return negative(ctx, uncond)
		})
		return cmp.Or(first(ctx, cond, in, t), otherCard.Wait())
	}, float32(s.chunk.Guidance))
}
