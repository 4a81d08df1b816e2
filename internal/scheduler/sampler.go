// Package scheduler has the noise levels, the samplers and the noise generators.
// It knows a model only as a [Denoiser].
package scheduler

import (
	"context"
	"fmt"
	"math"
)

// A Denoiser writes to x0 its estimate of the clean sample behind x.
type Denoiser func(ctx context.Context, x0, x []float32, sigma float64) error

// A State is all that a sampler carries from one step to the next.
type State struct {
	Step     int       // how many are done
	X        []float32 // at the noise level of that index
	Previous []float32 // the last step's x0, if the sampler looks back
	Trend    Trend     // if steps are forecast
}

// A Sampler carries a state, in place, to the last of some falling noise levels. It calls the denoiser
// at each level but the last, which may be zero. If that fails, the state is the one before the step.
type Sampler func(ctx context.Context, denoise Denoiser, s *State, sigmas []float64) error

// Karras returns n noise levels from highest to lowest (Karras et al. 2022, equation 5). n is at least 2.
func Karras(n int, highest, lowest, rho float64) []float64 {
	sigmas := make([]float64, n)
	from, to := math.Pow(highest, 1/rho), math.Pow(lowest, 1/rho)
	for i := range sigmas {
		sigmas[i] = math.Pow(from+float64(i)/float64(n-1)*(to-from), rho)
	}
	return sigmas
}

// Euler follows dx/dσ = (x − x0)/σ with x0 held still for each step (Karras et al. 2022, equation 3).
func Euler(ctx context.Context, denoise Denoiser, s *State, sigmas []float64) error {
	x0 := make([]float32, len(s.X))
	for ; s.Step+1 < len(sigmas); s.Step++ {
		sigma, next := sigmas[s.Step], sigmas[s.Step+1]
		if err := denoise(ctx, x0, s.X, sigma); err != nil {
			return fmt.Errorf("step %d: %w", s.Step+1, err)
		}
		eulerStep(s.X, x0, next/sigma)
	}
	return nil
}

func eulerStep(x, x0 []float32, ratio float64) {
	for j := range x {
		x[j] = x0[j] + float32(ratio)*(x[j]-x0[j])
	}
}

// AdamsBashforth is the two-step exponential integrator in λ = −ln σ (Zhang et al. 2023), which
// extrapolates x0 from its last two values. The first step, and one to zero, are Euler's.
// Reference: RectifiedFlowAB2Scheduler in cosmos-predict2.
func AdamsBashforth(ctx context.Context, denoise Denoiser, s *State, sigmas []float64) error {
	x0 := make([]float32, len(s.X))
	for x := s.X; s.Step+1 < len(sigmas); s.Step++ {
		sigma, next := sigmas[s.Step], sigmas[s.Step+1]
		if err := denoise(ctx, x0, x, sigma); err != nil {
			return fmt.Errorf("step %d: %w", s.Step+1, err)
		}
		if s.Step == 0 || next == 0 {
			eulerStep(x, x0, next/sigma)
		} else {
			h := math.Log(sigma / next)
			c := math.Log(sigma/sigmas[s.Step-1]) / h
			phi1 := math.Expm1(-h) / -h
			phi2 := (phi1 - 1) / -h
			for j := range x {
				x[j] = float32(next/sigma*float64(x[j]) + h*((phi1-phi2/c)*float64(x0[j])+phi2/c*float64(s.Previous[j])))
			}
		}
		s.Previous = append(s.Previous[:0], x0...)
	}
	return nil
}
