package scheduler

import (
	"cmp"
	"context"
	"slices"
)

// A Denoiser writes to x0 its estimate of the clean sample behind x.
type Denoiser func(ctx context.Context, x0, x []float32, sigma float64) error

// A Network writes to out the output of a rectified-flow model for an input at timestep t.
// It may overwrite in.
type Network func(ctx context.Context, out, in []float32, t float64) error

// PureNoise is the level that stands for t = 1. It is so large that adding 1 changes nothing,
// and a power of two, so that the network gets back the very noise that was scaled by it.
const PureNoise = 0x1p60

// Timestep returns the flow time t in [0, 1] of a noise level.
func Timestep(sigma float64) float64 { return sigma / (sigma + 1) }

// Sigma is the inverse of [Timestep].
func Sigma(t float64) float64 { return min(t/(1-t), PureNoise) }

// Precondition makes a denoiser of a network F: x0 = (1−t)·x − t·F((1−t)·x, t).
func Precondition(network Network) Denoiser {
	var in []float32
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		t, keep := Timestep(sigma), float32(1/(sigma+1))
		in = in[:0]
		for _, value := range x {
			in = append(in, keep*value)
		}
		if err := network(ctx, x0, in, t); err != nil {
			return err
		}
		for i, f := range x0 {
			x0[i] = keep*x[i] - float32(t)*f
		}
		return nil
	}
}

// Guide returns cond + scale·(cond − uncond), which is the usual classifier-free guidance at scale + 1.
func Guide(cond, uncond Denoiser, scale float32) Denoiser {
	var other []float32
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		if len(other) != len(x) {
			other = make([]float32, len(x))
		}
		if err := cond(ctx, x0, x, sigma); err != nil {
			return err
		}
		if err := uncond(ctx, other, x, sigma); err != nil {
			return err
		}
		for i := range x0 {
			x0[i] += scale * (x0[i] - other[i])
		}
		return nil
	}
}

// GuideAtOnce is [Guide] for denoisers that share nothing, and runs the two at the same time.
func GuideAtOnce(cond, uncond Denoiser, scale float32) Denoiser {
	var other []float32
	done := make(chan error, 1)
	both := func(ctx context.Context, x0, x []float32, sigma float64) error {
		other = slices.Grow(other[:0], len(x))[:len(x)]
		go func() { done <- uncond(ctx, other, x, sigma) }()
		return cmp.Or(cond(ctx, x0, x, sigma), <-done)
	}
	return Guide(both, func(_ context.Context, x0, _ []float32, _ float64) error {
		copy(x0, other)
		return nil
	}, scale)
}
