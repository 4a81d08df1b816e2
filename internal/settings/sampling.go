package settings

import (
	"strings"

	"cosmos/internal/scheduler"
)

// Plan returns the job's sampler with its noise levels.
func (s Settings) Plan() (scheduler.Plan, error) { return scheduler.New(s.Sampling()) }

// Sampling names the job's sampler and schedule.
func (s Settings) Sampling() scheduler.Spec {
	spec := scheduler.Spec{
		Sampler: s.Sampler, Schedule: s.Schedule, Steps: s.Steps, Strength: s.Strength,
		SigmaMax: s.SigmaMax, SigmaMin: s.SigmaMin, Rho: s.Rho, Shift: s.FlowShift, Levels: s.Sigmas[:min(s.Steps, len(s.Sigmas))],
	}
	switch {
	case s.Schedule != "":
	case s.Sampler == Euler: // diffusers, whose last step stays at sigma-min and changes nothing unless it goes to zero
		spec.Schedule, spec.StopAtMin = "karras", s.FinalSigmas != FinalZero
	default:
		spec.Schedule = "karras-nvidia"
	}
	return spec
}

// withShift names the schedule that takes the place of Karras's levels when the user asks for a shift.
var withShift = map[string]string{"flow-karras": "flow-unipc", "flow-karras-nvidia": "flow-nvidia"}

func (s Settings) hasShift() bool { return !s.hasKarrasLevels() && !s.hasFixedLevels() }

func (s Settings) hasKarrasLevels() bool {
	return s.Schedule == "" || strings.Contains(s.Schedule, "karras")
}

func (s Settings) hasFixedLevels() bool { return strings.HasSuffix(s.Schedule, "fixed") }

// fillSchedule lets a shift of the user's choose the schedule, and drops the defaults that the schedule does not read.
func (s *Settings) fillSchedule() {
	asked := s.FlowShift != 0 && s.Given("flow-shift")
	if shifted := withShift[s.Schedule]; shifted != "" && asked && (!s.Given("schedule") || s.outranks("flow-shift", "schedule")) {
		s.Schedule = shifted
	}
	if !s.hasShift() && !asked {
		s.FlowShift = 0
	}
	if !s.hasFixedLevels() && !s.Given("sigmas") {
		s.Sigmas = nil
	}
}

func (s Settings) checkSampling() error {
	switch {
	case s.Schedule == "" && s.Sampler == Euler && s.Steps < 2:
		return s.Errorf("steps", "%d is too few for the euler sampler, whose last step has zero length; use 2 or more", s.Steps)
	case s.SigmaMax > 0 && s.SigmaMin >= s.SigmaMax:
		return s.Errorf("sigma-min", "%g must be less than sigma-max, which is %g", s.SigmaMin, s.SigmaMax)
	case s.FlowShift != 0 && !s.hasShift():
		return s.Errorf("flow-shift", "has no meaning for this model's noise levels; remove it, or add a --schedule that has a shift, such as flow-unipc")
	case s.hasFixedLevels() && s.Steps > len(s.Sigmas):
		return s.Errorf("steps", "%d is more than the %d levels of the fixed schedule; remove it, or give each level with --sigmas", s.Steps, len(s.Sigmas))
	case !s.hasFixedLevels() && s.Sigmas != nil:
		return s.Errorf("sigmas", "are the levels of a fixed schedule; add --schedule fixed or flow-fixed")
	}
	return nil
}

// negativeKeys are the ways to give a negative prompt.
var negativeKeys = []string{"negative-prompt", "negative-prompt-file", "negative-prompts"}

// checkUnread refuses the user's settings that the sampler would not read. It waits for the model, whose files may choose the schedule.
func (s Settings) checkUnread() error {
	for _, key := range []string{"sigma-max", "sigma-min", "rho"} {
		if s.chosen(key) && !s.hasKarrasLevels() {
			return s.Errorf(key, "shapes Karras's noise levels, but this job's are those of %s; remove it, or add --schedule flow-karras", s.Schedule)
		}
	}
	unguided := !s.Guided() && !s.Given("guidance-scale") && !s.Given("guidance-threshold") && !s.TwoStage()
	for _, key := range negativeKeys {
		listed := s.Task.Steered() && s.Origin(key) != Origin{} // NVIDIA's job files name one whatever their guidance
		if unguided && s.chosen(key) && !listed && (s.NegativePrompt != "" || s.NegativePrompts != nil) {
			return s.Errorf(key, "has no effect, since this job runs without guidance; remove it")
		}
	}
	switch {
	case s.hasKarrasLevels() && (s.SigmaMax == 0 || s.SigmaMin == 0):
		return s.Errorf("schedule", "%s needs the first and the last noise level, and this model names none; add --sigma-max and --sigma-min", s.Schedule)
	case s.SharedTimestep && s.chosen("sigma-conditioning"):
		return s.Errorf("sigma-conditioning", "has no effect while the context shares the other frames' timestep; remove it, or add --shared-timestep=false")
	}
	return nil
}
