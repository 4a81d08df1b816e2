package settings

import (
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// What the values of a depth control are. Empty is Levels too.
const (
	Distance = "distance" // from the camera, in any unit
	Levels   = "levels"   // of grey, as the model takes them
)

// A ControlKind is a kind of control video that a family knows.
type ControlKind struct {
	Kind     string
	Computed bool // it can be had from a plain video
}

func controlKinds() (kinds []string) {
	for _, c := range builtIn().controls {
		kinds = append(kinds, c.Kind)
	}
	return kinds
}

// A Control is a video that the result follows.
type Control struct {
	Kind   string
	Path   string  // empty if it is computed from --video
	Weight float64 // its share among the job's controls
	Offset float64 // the seconds by which its times are later than the job's
}

// Controls returns the job's controls in the model's order.
func (s Settings) Controls() []Control {
	controls, total := make([]Control, len(s.ControlTexts)), 0.0
	for i, text := range s.ControlTexts {
		controls[i].Weight = 1
		controls[i].Kind, controls[i].Path, _ = strings.Cut(text, "=")
		if i < len(s.ControlWeights) {
			controls[i].Weight = s.ControlWeights[i]
		}
		if i < len(s.ControlOffsets) {
			controls[i].Offset = s.ControlOffsets[i]
		}
		total += controls[i].Weight
	}
	for i := range controls {
		controls[i].Weight /= total
	}
	slices.SortFunc(controls, func(a, b Control) int {
		return slices.Index(controlKinds(), a.Kind) - slices.Index(controlKinds(), b.Kind)
	})
	return controls
}

// ControlGuided reports whether each step takes a pass without the controls.
func (s Settings) ControlGuided() bool { return s.Task == Transfer && s.ControlGuidance != 1 }

const controlKind = "KIND[=PATH]"

func control(field *string) Value {
	return single(controlKind, field, func(s string) (string, error) {
		kind, file, hasFile := strings.Cut(s, "=")
		if err := choice(&kind, controlKinds()...).set([]string{kind}); err != nil || !hasFile {
			return kind, err
		}
		if file == "" {
			return "", usage.Errorf("has nothing after %s=; give the control video's path", kind)
		}
		err := path(&file).set([]string{file})
		return kind + "=" + file, err
	})
}

var (
	needsBlur  = needsComputed("blur")
	needsDepth = needsControl("depth")
)

// fillTransfer drops the defaults that none of the job's controls reads. A record therefore
// lacks them, and gets them back when flags give it other controls.
func (s *Settings) fillTransfer() {
	if !s.chosen("ordered-blur") {
		s.OrderedBlur = (s.OrderedBlur || s.chosen("control") || s.chosen("blur-strength")) && needsBlur.met(s) && s.BlurStrength != "medium"
	}
	switch {
	case s.chosen("depth-values"):
	case !needsDepth.met(s):
		s.DepthValues = ""
	case s.DepthValues == "" && s.chosen("control"):
		s.DepthValues = Auto
	}
}

func (s Settings) checkTransfer() error {
	controls := s.Controls()
	switch {
	case len(controls) == 0:
		return usage.Errorf("no control; give --control KIND=VIDEO, where KIND is one of %s, or --video FILE --control edge", strings.Join(controlKinds(), ", "))
	case s.ControlWeights != nil && len(s.ControlWeights) != len(controls):
		return s.Errorf("control-weight", "has %d values for %d controls; give one for each --control", len(s.ControlWeights), len(controls))
	case s.ControlOffsets != nil && len(s.ControlOffsets) != len(controls):
		return s.Errorf("control-offset", "has %d values for %d controls; give one for each --control", len(s.ControlOffsets), len(controls))
	case s.ControlWeights != nil && slices.Max(s.ControlWeights) == 0:
		return s.Errorf("control-weight", "is 0 for every control; give one of them more")
	}
	for i, c := range controls {
		switch {
		case i > 0 && controls[i-1].Kind == c.Kind:
			return s.Errorf("control", "has %s twice; give each kind once", c.Kind)
		case c.Path != "":
		case !slices.Contains(s.Family.Controls, ControlKind{c.Kind, true}):
			return s.Errorf("control", "%s cannot be computed; give its video, as in %[1]s=%[1]s.mp4", c.Kind)
		case s.Video == "":
			return s.Errorf("control", "%s is computed from --video, and there is none; give that, or %[1]s=FILE", c.Kind)
		case c.Offset != 0:
			return s.Errorf("control-offset", "is %g for %s, which is computed from --video and has its times; give 0", c.Offset, c.Kind)
		}
	}
	return nil
}
