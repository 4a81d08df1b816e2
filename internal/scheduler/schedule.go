package scheduler

import (
	"math"
	"slices"
)

// trainingSteps is the references' num_train_timesteps.
const trainingSteps = 1000

// A schedule gives the falling levels at which the denoiser is called.
type schedule struct {
	flow   bool // the levels are times t, and not σ
	levels func(Spec) []float64
}

var schedules = map[string]schedule{
	// Predict2 in diffusers, and in NVIDIA's code, which calls the denoiser once more than it counts steps.
	"karras":        {false, func(s Spec) []float64 { return Karras(s.Steps, s.SigmaMax, s.SigmaMin, s.Rho) }},
	"karras-nvidia": {false, func(s Spec) []float64 { return Karras(s.Steps+1, s.SigmaMax, s.SigmaMin, s.Rho) }},

	// UniPCMultistepScheduler with use_karras_sigmas, and NVIDIA's FlowUniPCMultistepScheduler with use_kerras_sigma.
	"flow-karras":        {true, func(s Spec) []float64 { return karrasTimes(s.Steps, s) }},
	"flow-karras-nvidia": {true, func(s Spec) []float64 { return karrasTimes(s.Steps+1, s) }},

	// UniPCMultistepScheduler without Karras's levels.
	"flow-unipc": {true, func(s Spec) []float64 {
		times := shifted(linspace(1, 1.0/trainingSteps, s.Steps+1)[:s.Steps], s.Shift)
		if s.Steps > 0 {
			times[0] -= 1e-6
		}
		return times
	}},

	// NVIDIA's scheduler, and diffusers' use_native_flow_schedule. They differ in the rounding
	// of the first time, which now and then changes a whole timestep.
	"flow-nvidia": {true, func(s Spec) []float64 {
		return shifted(linspace(float64(float32(0.999)), 0, s.Steps+1)[:s.Steps], s.Shift)
	}},
	"flow-native": {true, func(s Spec) []float64 { return shifted(linspace(0.999, 0, s.Steps+1)[:s.Steps], s.Shift) }},

	// FlowMatchEulerDiscreteScheduler by itself, which shifts its lowest time twice, and as Anima's pipeline calls it.
	"flow-euler": {true, func(s Spec) []float64 {
		return shifted(linspace(1, shift(1.0/trainingSteps, s.Shift), s.Steps), s.Shift)
	}},
	"flow-linear": {true, func(s Spec) []float64 { return shifted(linspace(1, 1/float64(s.Steps), s.Steps), s.Shift) }},

	// ComfyUI's simple_scheduler picks among the training steps.
	"simple": {true, func(s Spec) []float64 {
		times, stride := make([]float64, s.Steps), trainingSteps/float64(s.Steps)
		for i := range times {
			times[i] = (trainingSteps - math.Floor(float64(i)*stride)) / trainingSteps
		}
		return shifted(times, s.Shift)
	}},

	// The lists that models were distilled for.
	"fixed":      {false, func(s Spec) []float64 { return slices.Clone(s.Levels) }},
	"flow-fixed": {true, func(s Spec) []float64 { return slices.Clone(s.Levels) }},
}

// Karras returns n noise levels from highest to lowest (Karras et al. 2022, equation 5).
func Karras(n int, highest, lowest, rho float64) []float64 {
	sigmas := make([]float64, n)
	from, to := math.Pow(highest, 1/rho), math.Pow(lowest, 1/rho)
	for i := range sigmas {
		sigmas[i] = math.Pow(from+float64(i)/float64(max(n-1, 1))*(to-from), rho)
	}
	return sigmas
}

func karrasTimes(n int, s Spec) []float64 {
	levels := Karras(n, s.SigmaMax, s.SigmaMin, s.Rho)
	for i, sigma := range levels {
		levels[i] = Timestep(sigma)
	}
	return levels
}

// shift returns the time whose σ is a multiple of that of t (Esser et al. 2024, equation 23).
// Here and in linspace, the conversion forbids a fused multiply-add, which NumPy does not use.
func shift(t, by float64) float64 {
	if t == 1 {
		return 1
	}
	return by * t / (1 + float64((by-1)*t))
}

func shifted(times []float64, by float64) []float64 {
	for i, t := range times {
		times[i] = shift(t, by)
	}
	return times
}

func linspace(from, to float64, n int) []float64 {
	values, step := make([]float64, n), (to-from)/float64(max(n-1, 1))
	for i := range values {
		values[i] = float64(float64(i)*step) + from
	}
	return values
}
