package scheduler

import (
	"context"
	"fmt"
	"math"

	"cosmos/internal/sys/cores"
)

// A State is all that a sampler carries from one step to the next. It is saved by the names of its fields.
type State struct {
	Step      int       // how many are done
	X         []float32 // at the noise level of that index
	Previous  []float32 // the last step's x0, if the sampler looks back
	Earlier   []float32 // the x0 before that, if it looks back so far
	Corrected []float32 // UniPC's sample at the last step's level
	Trend     Trend     // if steps are forecast

	estimate []float32 // this step's x0
}

// A Sampler carries a state, in place, to the last of some falling noise levels. It calls the denoiser
// at each level but the last, which may be zero. If that fails, the state is the one before the step.
// The noise must be at its first draw: a sampler that resumes skips the draws that are behind it.
type Sampler func(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise) error

type sampler struct {
	run         Sampler
	finiteStart bool // it takes the logarithm of the first level, which must not be PureNoise
	firstNoise  bool // every draw repeats the noise that the run started from
}

var samplers = map[string]sampler{
	"euler":         {run: Euler},
	"ab2":           {run: AdamsBashforth},
	"unipc":         {run: UniPC},
	"renoise":       {run: Renoise},
	"renoise-first": {run: Renoise, firstNoise: true},
	"euler_a":       {run: EulerAncestral},
	"dpmpp_2m_sde":  {run: DPMPP2MSDE, finiteStart: true},
	"er_sde":        {run: ERSDE, finiteStart: true},
}

// steps is the loop of every sampler. update moves s.X from sigma to next, given the estimate x0.
func steps(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, update func(x0 []float32, sigma, next float64)) error {
	for ; s.Step+1 < len(sigmas); s.Step++ {
		s.estimate = resized(s.estimate, len(s.X))
		if err := denoise(ctx, s.estimate, s.X, sigmas[s.Step]); err != nil {
			return fmt.Errorf("step %d: %w", s.Step+1, err)
		}
		update(s.estimate, sigmas[s.Step], sigmas[s.Step+1])
	}
	return nil
}

// Euler follows dx/dσ = (x − x0)/σ with x0 held still for each step (Karras et al. 2022, equation 3).
// Euler's method in a flow model's own time takes the same steps.
func Euler(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, _ Noise) error {
	return steps(ctx, denoise, s, sigmas, func(x0 []float32, sigma, next float64) { eulerStep(s.X, x0, next/sigma) })
}

func eulerStep(x, x0 []float32, ratio float64) {
	cores.Split(len(x), 1, func(from, to int) {
		x, ratio := x[from:to], float32(ratio)
		for j, clean := range x0[from:to] {
			x[j] = clean + ratio*(x[j]-clean)
		}
	})
}

// AdamsBashforth is the two-step exponential integrator in λ = −ln σ (Zhang et al. 2023), which
// extrapolates x0 from its last two values. The first step, and one to zero, are Euler's.
// Reference: RectifiedFlowAB2Scheduler in cosmos-predict2.
func AdamsBashforth(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, _ Noise) error {
	return steps(ctx, denoise, s, sigmas, func(x0 []float32, sigma, next float64) {
		if s.Step == 0 || next == 0 {
			eulerStep(s.X, x0, next/sigma)
		} else {
			h := math.Log(sigma / next)
			c := math.Log(sigma/sigmas[s.Step-1]) / h
			phi1 := math.Expm1(-h) / -h
			phi2 := (phi1 - 1) / -h
			cores.Split(len(x0), 1, func(from, to int) {
				x, x0, previous := s.X[from:to], x0[from:to], s.Previous[from:to]
				keep, now, before := next/sigma, phi1-phi2/c, phi2/c
				for j := range x {
					x[j] = float32(keep*float64(x[j]) + h*(now*float64(x0[j])+before*float64(previous[j])))
				}
			})
		}
		s.rememberOne()
	})
}

// UniPC is the predictor and corrector of order 2 with B(h) = expm1(h) (Zhao et al. 2023). Each estimate first
// corrects the step that led to it, and then predicts the next. The first and last predictions are Euler's.
// Reference: UniPCMultistepScheduler in diffusers, and NVIDIA's FlowUniPCMultistepScheduler.
func UniPC(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, _ Noise) error {
	// stride is the length of step i in λ = −ln σ.
	stride := func(i int) float64 { return math.Log(sigmas[i] / sigmas[i+1]) }
	return steps(ctx, denoise, s, sigmas, func(x0 []float32, sigma, next float64) {
		i := s.Step
		s.Corrected = resized(s.Corrected, len(s.X))
		correct := mixer(s.Corrected, term{1, s.X})
		if i > 0 {
			h := stride(i - 1)
			b := -math.Expm1(-h)
			back, ahead := 0.0, 0.5 // the weights of Earlier − Previous, and of x0 − Previous
			if i > 1 {
				r := -stride(i-2) / h
				b1, b2 := 1/b-1/h, 1/b-2*(1/b-1/h)/h
				rho := (b1 - b2) / (1 - r)
				back, ahead = rho/r, b1-rho
			}
			correct = mixer(s.Corrected, term{sigma / sigmas[i-1], s.Corrected},
				term{b * ahead, x0}, term{b * (1 - ahead - back), s.Previous}, term{b * back, s.Earlier})
		}

		b, back := 1-next/sigma, 0.0
		if i > 0 && i+2 < len(sigmas) {
			back = -0.5 * stride(i) / stride(i-1)
		}
		predict := mixer(s.X, term{next / sigma, s.Corrected}, term{b * (1 - back), x0}, term{b * back, s.Previous})
		cores.Split(len(s.X), 4, func(from, to int) { // in pieces that stay in the cache between the two
			correct(from, to)
			predict(from, to)
		})
		s.rememberTwo()
	})
}

// rememberOne makes this step's estimate the previous one. The next step's takes the memory of the one that is forgotten.
func (s *State) rememberOne() { s.Previous, s.estimate = s.estimate, s.Previous }

// rememberTwo is rememberOne for a history of two.
func (s *State) rememberTwo() { s.Earlier, s.Previous, s.estimate = s.Previous, s.estimate, s.Earlier }
