package settings

import (
	"cmp"
	"image"
	"maps"
	"math"
	"slices"
	"strings"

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
	ID    int
	Width int // of an action; 0 if that depends on the data set
}

// Steered reports whether actions or control videos steer the task's clip. They also decide its length.
func (t Task) Steered() bool { return t == Action || t == Transfer }

// PredictsActions reports whether actions are among the job's results.
func (s Settings) PredictsActions() bool { return s.Task == Action && s.Mode != Forward }

// ControlGuided reports whether each step takes a pass without the controls.
func (s Settings) ControlGuided() bool { return s.Task == Transfer && s.ControlGuidance != 1 }

// A Control is a video that the result follows.
type Control struct {
	Kind   string
	Path   string  // empty if it is computed from --video
	Weight float64 // its share among the job's controls
}

// controlKinds lists the kinds in the order in which a model reads them. The first two can be computed.
var controlKinds = []string{"edge", "blur", "depth", "seg", "wsm"}

// Controls returns the job's controls in the model's order.
func (s Settings) Controls() []Control {
	controls, total := make([]Control, len(s.ControlTexts)), 0.0
	for i, text := range s.ControlTexts {
		controls[i].Weight = 1
		controls[i].Kind, controls[i].Path, _ = strings.Cut(text, "=")
		if i < len(s.ControlWeights) {
			controls[i].Weight = s.ControlWeights[i]
		}
		total += controls[i].Weight
	}
	for i := range controls {
		controls[i].Weight /= total
	}
	slices.SortFunc(controls, func(a, b Control) int { return slices.Index(controlKinds, a.Kind) - slices.Index(controlKinds, b.Kind) })
	return controls
}

const controlKind = "KIND[=PATH]"

func control(field *string) Value {
	return single(controlKind, field, func(s string) (string, error) {
		kind, file, hasFile := strings.Cut(s, "=")
		if err := choice(&kind, controlKinds...).set([]string{kind}); err != nil || !hasFile {
			return kind, err
		}
		if file == "" {
			return "", usage.Errorf("has nothing after %s=; give the control video's path", kind)
		}
		err := path(&file).set([]string{file})
		return kind + "=" + file, err
	})
}

// respell returns one of a key's values with the path in it changed, if it has one.
func (v Value) respell(text string, spell func(path string) string) string {
	if v.Kind == pathKind {
		return spell(text)
	}
	if kind, file, hasFile := strings.Cut(text, "="); v.Kind == controlKind && hasFile {
		return kind + "=" + spell(file)
	}
	return text
}

func (v Value) hasPath() bool { return v.Kind == pathKind || v.Kind == controlKind }

// name takes a word that the family has to know, in any letter case.
func name(field *string) Value {
	return single("NAME", field, func(s string) (string, error) { return strings.ToLower(strings.TrimSpace(s)), nil })
}

// section names the recipe's settings that hold whatever the model: those for
// actions, for one kind of control alone, or for continuing a video.
func (s Settings) section() Task {
	switch controls := s.Controls(); {
	case len(controls) == 1:
		return s.Task + " " + Task(controls[0].Kind)
	case s.continuesVideo():
		return s.Task + " video"
	case s.Task == Action:
		return s.Task
	}
	return ""
}

// settleSteering fills in what a steered job's other settings imply. Unless the user gave
// its length, that is one chunk until its inputs have been measured.
func (s *Settings) settleSteering() {
	if s.Task == Action {
		s.ChunkFrames, s.CondFrames, s.WholeChunks = s.Horizon+1, 1, true
		s.ActionWidth = s.Family.Domains[s.Domain].Width
	}
	if s.Task.Steered() && !s.Given("num-frames") {
		s.Frames = s.ChunkFrames
	}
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

func (s Settings) checkSteering() error {
	switch s.Task {
	case Action:
		return s.checkAction()
	case Transfer:
		return s.checkTransfer()
	}
	return nil
}

func (s Settings) checkAction() error {
	domain, known := s.Family.Domains[s.Domain]
	switch {
	case s.Mode == "":
		return usage.Errorf("no mode; give --mode forward (actions to video), inverse (video to actions) or policy (a picture to both)")
	case s.Domain == "":
		return usage.Errorf("no domain; give the kind of agent with --domain: %s", names(s.Family.Domains))
	case !known:
		return s.Errorf("domain", "%.40q is not one of %s: %s", s.Domain, s.Family.Title, names(s.Family.Domains))
	case s.Family.ViewPoints[s.ViewPoint] == "":
		return s.Errorf("view-point", "%.40q is not one of %s: %s", s.ViewPoint, s.Family.Title, names(s.Family.ViewPoints))
	case s.Horizon%frameUnit != 0:
		return s.Errorf("horizon", "%d is not a multiple of %d; try %s", s.Horizon, frameUnit, neighbours(s.Horizon-s.Horizon%frameUnit, frameUnit, frameUnit))
	case s.Frames < 2:
		return s.Errorf("num-frames", "%d leaves no room for an action; try %d", s.Frames, s.ChunkFrames)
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
	case s.Mode != Forward && domain.Width == 0:
		return s.Errorf("domain", "%s has actions of no fixed width, so they cannot be predicted; use it with --mode forward", s.Domain)
	}
	for _, key := range []string{"width", "height"} {
		if s.chosen(key) {
			return s.Errorf(key, "follows the input in gen action; remove it, and set the largest size with --resolution")
		}
	}
	return cmp.Or(s.checkSide("canvas-width", s.CanvasWidth), s.checkSide("canvas-height", s.CanvasHeight))
}

func names[V any](of map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(of)), ", ") }

func (s Settings) checkTransfer() error {
	controls := s.Controls()
	switch {
	case len(controls) == 0:
		return usage.Errorf("no control; give --control KIND=VIDEO, where KIND is one of %s, or --video FILE --control edge", strings.Join(controlKinds, ", "))
	case s.ControlWeights != nil && len(s.ControlWeights) != len(controls):
		return s.Errorf("control-weight", "has %d values for %d controls; give one for each --control", len(s.ControlWeights), len(controls))
	case s.ControlWeights != nil && slices.Max(s.ControlWeights) == 0:
		return s.Errorf("control-weight", "is 0 for every control; give one of them more")
	}
	for i, c := range controls {
		switch {
		case i > 0 && controls[i-1].Kind == c.Kind:
			return s.Errorf("control", "has %s twice; give each kind once", c.Kind)
		case c.Path == "" && !slices.Contains(controlKinds[:2], c.Kind):
			return s.Errorf("control", "%s cannot be computed; give its video, as in %[1]s=%[1]s.mp4", c.Kind)
		case c.Path == "" && s.Video == "":
			return s.Errorf("control", "%s is computed from --video, and there is none; give that, or %[1]s=FILE", c.Kind)
		}
	}
	for _, key := range []string{"edge-threshold", "blur-strength"} {
		kind, _, _ := strings.Cut(key, "-")
		if s.chosen(key) && !s.Origin(key).Shared && !slices.ContainsFunc(controls, func(c Control) bool { return c.Kind == kind }) {
			return s.Errorf(key, "is for --control %s, and this job has none; remove it", kind)
		}
	}
	return nil
}
