package scheduler

import (
	"context"
	"fmt"
	"math"
	"sync"
)

// A State is all that a sampler carries from one step to the next. It is saved by the names of its fields.
type State struct {
	Step      int       // how many are done
	X         []float32 // at the noise level of that index
	Previous  []float32 // the last step's x0, if the sampler looks back
	Earlier   []float32 // the x0 before that, if it looks back so far
	Corrected []float32 // UniPC's sample at the last step's level
	Trend     Trend     // if steps are forecast

	estimate, eps []float32 // this step's
}

// A Sampler is a rule for the step from one noise level to the next. Every rule is linear, so it only gives
// weights, and the host or a card does the sums.
type Sampler struct {
	// rule returns the sums of step i, or none for Euler's step.
	rule func(sigmas []float64, i int) []Sum

	memory      int  // how many earlier estimates it reads
	noisy       bool // it reads a draw of noise at each step but one to zero
	finiteStart bool // it takes the logarithm of the first level, which must not be PureNoise
	firstNoise  bool // every draw repeats the noise that the run started from
}

var samplers = map[string]Sampler{
	"euler":         {rule: euler},
	"ab2":           {rule: adamsBashforth, memory: 1},
	"unipc":         {rule: uniPC, memory: 2},
	"renoise":       {rule: renoise, noisy: true},
	"renoise-first": {rule: renoise, noisy: true, firstNoise: true},
	"euler_a":       {rule: eulerAncestral, noisy: true},
	"dpmpp_2m_sde":  {rule: dpmpp2MSDE, memory: 1, noisy: true, finiteStart: true},
	"er_sde":        {rule: erSDE, memory: 2, noisy: true, finiteStart: true},
}

// Run carries a state, in place, to the last of some falling noise levels. It calls the denoiser
// at each level but the last, which may be zero. If that fails, the state is the one before the step.
// The noise must be at its first draw: a sampler that resumes skips the draws that are behind it.
func (r Sampler) Run(ctx context.Context, denoise Denoiser, s *State, sigmas []float64, noise Noise) error {
	estimate := func(sigma float64) error {
		s.estimate = resized(s.estimate, len(s.X))
		return denoise(ctx, s.estimate, s.X, sigma)
	}
	return r.steps(s, sigmas, noise, estimate, func(sums []Sum, ratio float32) error {
		if sums == nil {
			eulerStep(s.X, s.estimate, ratio)
		} else {
			s.add(sums)
		}
		// The next step's estimate takes the memory of the one that is forgotten.
		switch r.memory {
		case 1:
			s.Previous, s.estimate = s.estimate, s.Previous
		case 2:
			s.Earlier, s.Previous, s.estimate = s.Previous, s.estimate, s.Earlier
		}
		return nil
	})
}

// steps is the loop of every sampler. update is given the step's sums, and the ratio of its levels. Noise is drawn while the denoiser runs.
func (r Sampler) steps(s *State, sigmas []float64, noise Noise, estimate func(sigma float64) error, update func([]Sum, float32) error) error {
	if r.noisy {
		s.eps = resized(s.eps, len(s.X))
		for range s.Step {
			noise(s.eps)
		}
	}
	for ; s.Step+1 < len(sigmas); s.Step++ {
		sigma, next := sigmas[s.Step], sigmas[s.Step+1]
		var drawing sync.WaitGroup
		sums := []Sum{sum(X, Term{1, Estimate})}
		if !r.noisy || next > 0 {
			sums = r.rule(sigmas, s.Step)
		}
		if r.noisy && next > 0 {
			drawing.Go(func() { noise(s.eps) })
		}
		err := estimate(sigma)
		if drawing.Wait(); err == nil {
			err = update(sums, float32(next/sigma))
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", s.Step+1, err)
		}
	}
	return nil
}

// euler follows dx/dσ = (x − x0)/σ with x0 held still for each step (Karras et al. 2022, equation 3).
// Euler's method in a flow model's own time takes the same steps.
func euler([]float64, int) []Sum { return nil }

// adamsBashforth is the two-step exponential integrator in λ = −ln σ (Zhang et al. 2023), which
// extrapolates x0 from its last two values. The first step, and one to zero, are Euler's.
// Reference: RectifiedFlowAB2Scheduler in cosmos-predict2.
func adamsBashforth(sigmas []float64, i int) []Sum {
	sigma, next := sigmas[i], sigmas[i+1]
	if i == 0 || next == 0 {
		return nil
	}
	h := math.Log(sigma / next)
	c := math.Log(sigma/sigmas[i-1]) / h
	phi1 := math.Expm1(-h) / -h
	phi2 := (phi1 - 1) / -h
	return []Sum{{To: X, Factor: h, Terms: []Term{{phi1 - phi2/c, Estimate}, {phi2 / c, Previous}, {next / sigma, X}}}}
}

// uniPC is the predictor and corrector of order 2 with B(h) = expm1(h) (Zhao et al. 2023). Each estimate first
// corrects the step that led to it, and then predicts the next. The first and last predictions are Euler's.
// Reference: UniPCMultistepScheduler in diffusers, and NVIDIA's FlowUniPCMultistepScheduler.
func uniPC(sigmas []float64, i int) []Sum {
	// stride is the length of step i in λ = −ln σ.
	stride := func(i int) float64 { return math.Log(sigmas[i] / sigmas[i+1]) }
	sigma, next := sigmas[i], sigmas[i+1]
	correct := sum(Corrected, Term{1, X})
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
		correct = sum(Corrected, Term{sigma / sigmas[i-1], Corrected},
			Term{b * ahead, Estimate}, Term{b * (1 - ahead - back), Previous}, Term{b * back, Earlier})
	}

	b, back := 1-next/sigma, 0.0
	if i > 0 && i+2 < len(sigmas) {
		back = -0.5 * stride(i) / stride(i-1)
	}
	return []Sum{correct, sum(X, Term{next / sigma, Corrected}, Term{b * (1 - back), Estimate}, Term{b * back, Previous})}
}
