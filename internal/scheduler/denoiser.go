package scheduler

import (
	"context"
	"slices"

	"cosmos/internal/sys/cores"
)

// A Denoiser writes to x0 its estimate of the clean sample behind x.
type Denoiser func(ctx context.Context, x0, x []float32, sigma float64) error

// A Network writes to out the output of a rectified-flow model for an input at timestep t.
// It may overwrite in.
type Network func(ctx context.Context, out, in []float32, t float64) error

// A Pair is a [Network] with two outputs for each input: one for the prompt, and one for the negative prompt.
type Pair func(ctx context.Context, cond, uncond, in []float32, t float64) error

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
		in = scaled(in, x, keep)
		if err := network(ctx, x0, in, t); err != nil {
			return err
		}
		cores.Split(len(x), 1, func(from, to int) {
			x0, x, t := x0[from:to], x[from:to], float32(t)
			for i, f := range x0 {
				x0[i] = keep*x[i] - t*f
			}
		})
		return nil
	}
}

// Guide is [Precondition] for both outputs of a pair, and gives cond + scale·(cond − uncond).
// That is the usual classifier-free guidance at scale + 1.
func Guide(network Pair, scale float32) Denoiser {
	var in, other []float32
	return func(ctx context.Context, x0, x []float32, sigma float64) error {
		t, keep := Timestep(sigma), float32(1/(sigma+1))
		in, other = scaled(in, x, keep), resized(other, len(x))
		if err := network(ctx, x0, other, in, t); err != nil {
			return err
		}
		cores.Split(len(x), 1, func(from, to int) {
			x0, other, x, t := x0[from:to], other[from:to], x[from:to], float32(t)
			for i, f := range x0 {
				cond, uncond := keep*x[i]-t*f, keep*x[i]-t*other[i]
				x0[i] = cond + scale*(cond-uncond)
			}
		})
		return nil
	}
}

// scaled returns x times a factor, in dst's memory if that has room.
func scaled(dst, x []float32, factor float32) []float32 {
	dst = resized(dst, len(x))
	cores.Split(len(x), 1, func(from, to int) {
		dst := dst[from:to]
		for i, value := range x[from:to] {
			dst[i] = factor * value
		}
	})
	return dst
}

// resized returns n values that are yet to be set, in x's memory if that has room.
func resized(x []float32, n int) []float32 { return slices.Grow(x[:0], n)[:n] }
