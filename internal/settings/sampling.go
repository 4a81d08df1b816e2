package settings

import (
	"strings"

	"cosmos/internal/scheduler"
)

// Plan returns the job's sampler with its noise levels.
func (s Settings) Plan() (scheduler.Plan, error) {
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
	return scheduler.New(spec)
}

// withShift names the schedule that takes the place of Karras's levels when the user asks for a shift.
var withShift = map[string]string{"flow-karras": "flow-unipc", "flow-karras-nvidia": "flow-nvidia"}

func (s Settings) hasShift() bool {
	return s.Schedule != "" && !strings.Contains(s.Schedule, "karras") && !s.hasFixedLevels()
}

func (s Settings) hasFixedLevels() bool { return strings.HasSuffix(s.Schedule, "fixed") }

// settleSchedule lets a shift of the user's choose the schedule, and drops the defaults that the schedule does not read.
func (s *Settings) settleSchedule() {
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
