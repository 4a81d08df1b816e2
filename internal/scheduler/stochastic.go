package scheduler

import (
	"context"
	"math"
	"sync"
)

// noisySteps is [steps] with a draw of noise for each update, made while the denoiser runs. A step to zero returns x0 and draws nothing.
func noisySteps(
	ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise, update func(x0, eps []float32, sigma, next float64),
) error {
	eps := make([]float32, len(s.X))
	for range s.Step {
		noise(eps)
	}
	drawAndDenoise := func(ctx context.Context, x0, x []float32, sigma float64) error {
		var drawing sync.WaitGroup
		defer drawing.Wait()
		if sigmas[s.Step+1] > 0 {
			drawing.Go(func() { noise(eps) })
		}
		return denoise(ctx, x0, x, sigma)
	}
	return steps(ctx, drawAndDenoise, s, sigmas, func(x0 []float32, sigma, next float64) {
		if next == 0 {
			copy(s.X, x0)
		} else {
			update(x0, eps, sigma, next)
		}
	})
}

// Renoise is the sampler of distilled models: each step adds all of the next level's noise to x0 (Song et al. 2023).
// Reference: FlowMatchEulerDiscreteScheduler with stochastic_sampling in diffusers.
func Renoise(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise) error {
	return noisySteps(ctx, denoise, s, sigmas, noise, func(x0, eps []float32, _, next float64) {
		mix(s.X, term{1, x0}, term{next, eps})
	})
}

// EulerAncestral takes Euler's step to below the next level, and adds noise to come back up to it.
// Reference: sample_euler_ancestral_RF in ComfyUI, which chooses the lower level in flow time.
func EulerAncestral(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise) error {
	return noisySteps(ctx, denoise, s, sigmas, noise, func(x0, eps []float32, sigma, next float64) {
		t := Timestep(next)
		down := min(Sigma(t*t/Timestep(sigma)), next)
		mix(s.X, term{down / sigma, s.X}, term{1 - down/sigma, x0}, term{math.Sqrt((next - down) * (next + down)), eps})
	})
}

// DPMPP2MSDE is SDE-DPM-Solver++(2M) with the midpoint rule (Lu et al. 2022).
// Reference: sample_dpmpp_2m_sde in ComfyUI. That draws from a Brownian tree, whose
// noise has the same distribution as ours but other values.
func DPMPP2MSDE(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise) error {
	return noisySteps(ctx, denoise, s, sigmas, noise, func(x0, eps []float32, sigma, next float64) {
		h := math.Log(sigma / next)
		b, slope := -math.Expm1(-2*h), 0.0
		if s.Step > 0 {
			slope = 0.5 * h / math.Log(sigmas[s.Step-1]/sigma)
		}
		mix(s.X, term{math.Exp(-2 * h), s.X}, term{b * (1 + slope), x0}, term{-b * slope, s.Previous}, term{next * math.Sqrt(b), eps})
		s.rememberOne()
	})
}

// ERSDE is ER-SDE-Solver-3 (Cui et al. 2023), which expands x0 in σ to its second derivative.
// Reference: sample_er_sde in ComfyUI.
func ERSDE(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise) error {
	const points = 200 // of the two integrals
	phi := func(sigma float64) float64 { return sigma * (math.Exp(math.Pow(sigma, 0.3)) + 10) }
	return noisySteps(ctx, denoise, s, sigmas, noise, func(x0, eps []float32, sigma, next float64) {
		r, dt := phi(next)/phi(sigma), next-sigma
		first, second := dt, dt*dt/2 // the weights of the derivatives
		for k := range points {
			at := next - dt*float64(k)/points
			area := -dt / points * phi(next) / phi(at)
			first, second = first+area, second+area*(at-sigma)
		}

		var recent, older float64 // the weights of x0 − Previous, and of Previous − Earlier
		if i := s.Step; i == 1 {
			recent = first / (sigma - sigmas[0])
		} else if i > 1 {
			second /= (sigma - sigmas[i-2]) / 2
			recent, older = (first+second)/(sigma-sigmas[i-1]), -second/(sigmas[i-1]-sigmas[i-2])
		}
		mix(s.X, term{r, s.X}, term{1 - r + recent, x0}, term{older - recent, s.Previous}, term{-older, s.Earlier},
			term{math.Sqrt(max(next*next-sigma*sigma*r*r, 0)), eps})
		s.rememberTwo()
	})
}
