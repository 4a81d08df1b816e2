package settings

import (
	"cmp"
	"image"
	"maps"
	"math"
	"slices"
	"strconv"

	"cosmos/internal/sys/usage"
)

// The modes of gen action.
const (
	Forward = "forward" // from actions to video
	Inverse = "inverse" // from video to actions
	Policy  = "policy"  // from a picture to both
)

// A Domain is a kind of agent.
type Domain struct {
	ID         int
	Width      int // of an action; 0 if that depends on the data set
	StatsWidth int `yaml:"stats-width"` // of its published statistics, if they go on past an action's values
}

// Agent returns the domain that the job names or numbers, with the width that the user gave.
func (s Settings) Agent() Domain {
	domain, _ := s.findDomain()
	domain.Width = cmp.Or(s.DomainWidth, domain.Width)
	return domain
}

func (s Settings) findDomain() (_ Domain, found bool) {
	if id, err := ParseWhole(s.Domain); err == nil && id >= 0 {
		return Domain{ID: id}, true
	}
	domain, found := s.Family.Domains[s.Domain]
	return domain, found
}

// PredictsActions reports whether actions are among the job's results.
func (s Settings) PredictsActions() bool { return s.Task == Action && s.Mode != Forward }

func (s *Settings) fillAction() {
	if s.Mode == "" && s.ActionsFile != "" {
		s.Mode = Forward
	}
	if id, err := ParseWhole(s.Domain); err == nil {
		s.Domain = strconv.Itoa(id)
	}
	s.ChunkFrames, s.CondFrames, s.WholeChunks, s.ActionWidth = s.Horizon+1, 1, true, s.Agent().Width
}

// OnCanvas returns an action job with the trained size that is nearest in shape to its input's
// as its canvas, unless it has one. Reference: find_closest_target_size in cosmos-framework.
func (s Settings) OnCanvas(input image.Point) Settings {
	sizes := s.trainedSizes()
	off := func(aspect string) float64 {
		return math.Abs(float64(sizes[aspect][1])/float64(sizes[aspect][0]) - float64(input.Y)/float64(input.X))
	}
	aspect := s.Aspect
	if aspect == Auto {
		aspect = slices.MinFunc(slices.Sorted(maps.Keys(sizes)), func(a, b string) int { return cmp.Compare(off(a), off(b)) })
	}
	s.CanvasWidth, s.CanvasHeight = cmp.Or(s.CanvasWidth, sizes[aspect][0]), cmp.Or(s.CanvasHeight, sizes[aspect][1])
	return s
}

func (s Settings) checkAction() error {
	if err := cmp.Or(s.checkMode(), s.checkDomain()); err != nil {
		return err
	}
	switch {
	case s.Family.ViewPoints[s.ViewPoint] == "":
		return s.Errorf("view-point", "%.40q is not one of %s: %s", s.ViewPoint, s.Family.Title, names(s.Family.ViewPoints))
	case s.Horizon%frameUnit != 0:
		return s.Errorf("horizon", "%d is not a multiple of %d; try %s", s.Horizon, frameUnit, neighbours(s.Horizon-s.Horizon%frameUnit, frameUnit, frameUnit))
	case s.Frames < 2:
		return s.Errorf("num-frames", "%d leaves no room for an action; try %d", s.Frames, s.ChunkFrames)
	}
	for _, key := range []string{"width", "height"} {
		if s.chosen(key) {
			return s.Errorf(key, "follows the input in gen action; remove it, and set the largest size with --resolution")
		}
	}
	return cmp.Or(s.checkSide("canvas-width", s.CanvasWidth), s.checkSide("canvas-height", s.CanvasHeight))
}

func (s Settings) checkMode() error {
	switch {
	case s.Mode == "":
		return usage.Errorf("no mode; give --mode forward (actions to video), inverse (video to actions) or policy (a picture to both)")
	case s.Mode == Inverse && s.Video == "":
		return s.Errorf("mode", "inverse finds the actions in a video; give one with --video")
	case s.Image == "" && s.Video == "":
		return s.Errorf("mode", "%s starts from a picture; give one with --image, or a video whose first frame it is with --video", s.Mode)
	case s.Mode == Forward && s.ActionsFile == "":
		return s.Errorf("mode", "forward needs actions; give a JSON, CSV or .npy file with --actions")
	case s.Mode == Forward && s.SaveActions != "":
		return s.Errorf("save-actions", "has nothing to save, since --mode forward is given its actions; remove it")
	case s.Mode != Forward && s.ActionsFile != "":
		return s.Errorf("actions", "are what --mode %s predicts; to keep them, use --save-actions", s.Mode)
	}
	return nil
}

func (s Settings) checkDomain() error {
	switch domain, found := s.findDomain(); {
	case s.Domain == "":
		return usage.Errorf("no domain; give the kind of agent with --domain, as its number or as one of %s", names(s.Family.Domains))
	case !found:
		return s.Errorf("domain", "%.40q is not one of %s: %s; for another, give its number and --action-width", s.Domain, s.Family.Title, names(s.Family.Domains))
	case domain.Width > 0 && s.DomainWidth > 0 && s.DomainWidth != domain.Width:
		return s.Errorf("action-width", "is %d, but an action of %s has %d values; remove it, or give --domain %d for weights that were trained so",
			s.DomainWidth, s.Domain, domain.Width, domain.ID)
	case s.Mode != Forward && s.Agent().Width == 0:
		return s.Errorf("domain", "%s has actions of no fixed width; say how many values to predict with --action-width", s.Domain)
	}
	return nil
}
