// Package scheduler has the noise schedules, the samplers and the noise generators.
// It knows a model only as a [Denoiser].
//
// There is one convention for noise levels, that of EDM (Karras et al. 2022): a sample at level σ is
// x = x0 + σ·ε. A flow model writes the same sample as (1−t)·x0 + t·ε, which is (1−t)·x at the time
// t = σ/(1+σ). The two agree at σ = 0. Flow schedules are turned into levels when they are made, with
// [PureNoise] for t = 1, and [Precondition] turns x and σ back for the network. So every sampler
// is written once, and works with every schedule.
package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Spec names a sampler and a schedule, and has the numbers that the schedule needs.
type Spec struct {
	Sampler, Schedule string
	Steps             int

	SigmaMax, SigmaMin, Rho float64   // for Karras's schedules
	Shift                   float64   // for the shifted flow schedules; 0 means 1
	Levels                  []float64 // for the fixed schedules, which ignore Steps; without the final zero

	StopAtMin bool    // leaves out the last step, the one to zero
	Strength  float64 // the share of the steps to run, counted from the end; 0 means all
}

// A Plan is a sampler with its noise levels.
type Plan struct {
	Sigmas []float64 // one more than there are steps

	Sampler
	times      []float64 // of Sigmas, as the reference computes them
	startScale float64   // of the first noise
}

// Samplers returns the names that [New] knows for samplers.
func Samplers() []string { return slices.Sorted(maps.Keys(samplers)) }

// Schedules returns the names that [New] knows for schedules.
func Schedules() []string { return slices.Sorted(maps.Keys(schedules)) }

// New works out the noise levels of a spec.
func New(spec Spec) (Plan, error) {
	sampler, ok := samplers[spec.Sampler]
	if !ok {
		return Plan{}, fmt.Errorf("unknown sampler %q; choose from %s", spec.Sampler, strings.Join(Samplers(), ", "))
	}
	schedule, ok := schedules[spec.Schedule]
	if !ok {
		return Plan{}, fmt.Errorf("unknown schedule %q; choose from %s", spec.Schedule, strings.Join(Schedules(), ", "))
	}
	if !(spec.Strength >= 0 && spec.Strength <= 1) {
		return Plan{}, fmt.Errorf("strength %v is not between 0 and 1", spec.Strength)
	}
	spec.Steps, spec.Shift = max(spec.Steps, 0), cmp.Or(spec.Shift, 1)
	levels := schedule.levels(spec)
	if len(levels) == 0 || len(levels) == 1 && spec.StopAtMin {
		return Plan{}, fmt.Errorf("schedule %s has no steps", spec.Schedule)
	}
	if schedule.flow && levels[0] == 1 && sampler.finiteStart {
		levels[0] = shift(1-1e-4, spec.Shift) // ComfyUI's offset_first_sigma_for_snr
	}
	if !spec.StopAtMin {
		levels = append(levels, 0)
	}
	levels = levels[skipped(len(levels)-1, spec.Strength):]

	p := Plan{Sampler: sampler}
	for i, level := range levels {
		sigma, time := level, Timestep(level)
		if schedule.flow {
			sigma, time = Sigma(float64(float32(level))), level // the references keep their levels in float32
		}
		if !(sigma >= 0 && sigma <= PureNoise && (i == 0 || sigma < p.Sigmas[i-1])) {
			return Plan{}, fmt.Errorf("the levels of schedule %s must fall, to 0 at the lowest, but level %d is %v; check its numbers, or take fewer steps",
				spec.Schedule, i+1, level)
		}
		p.Sigmas, p.times = append(p.Sigmas, sigma), append(p.times, time)
	}
	// An EDM model starts from σ·ε. A flow model starts from ε in its own units, even below t = 1.
	p.startScale = p.Sigmas[0]
	if schedule.flow {
		p.startScale++
	}
	return p, nil
}

// skipped returns how many steps a strength leaves out. Reference: get_timesteps in diffusers' Anima pipeline.
func skipped(steps int, strength float64) int {
	n := float64(steps)
	return min(int(n-float64(n*cmp.Or(strength, 1))), steps-1)
}

// Steps returns how often a whole run calls the denoiser.
func (p Plan) Steps() int { return len(p.Sigmas) - 1 }

// WholeTimestep returns the timestep, from 0 to 1000, that a UniPC scheduler hands its model at the t that a
// [Network] is called with. It is cut to a whole number before the level is rounded, so t alone cannot give it.
func (p Plan) WholeTimestep(t float64) int {
	if i := slices.IndexFunc(p.Sigmas, func(sigma float64) bool { return Timestep(sigma) == t }); i >= 0 {
		t = p.times[i]
	}
	return int(t * trainingSteps)
}

// A Start is what a run begins from. A run that resumes must be given the same again.
type Start struct {
	Noise []float32 // standard normal values, one for each of the sample's; they are not changed
	Clean []float32 // if not nil, the sample that the noise is added to
	More  Noise     // for the samplers that add noise; at its first draw, also when resuming
}

// Sample runs the steps that a state has not yet done, and leaves the result in its X.
// If the denoiser fails, the state is the one before that step.
func (p Plan) Sample(ctx context.Context, denoise Denoiser, s *State, start Start) error {
	return p.Run(ctx, denoise, s, p.Sigmas, p.begin(s, start))
}

// begin sets the sample of a state that has no steps behind it, and returns the noise of the steps.
func (p Plan) begin(s *State, start Start) Noise {
	if s.Step == 0 && start.Clean != nil {
		s.X, s.estimate, s.eps = make([]float32, len(start.Noise)), start.Clean, start.Noise
		s.add([]Sum{sum(X, Term{1, Estimate}, Term{p.Sigmas[0], Eps})})
		s.estimate, s.eps = nil, nil
	} else if s.Step == 0 {
		s.X = scaled(nil, start.Noise, float32(p.startScale))
	}
	if p.firstNoise {
		return func(x []float32) { copy(x, start.Noise) }
	}
	return start.More
}
