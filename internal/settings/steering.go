package settings

import (
	"maps"
	"slices"
	"strings"
)

// Steering is a file of configs/steering: the actions and the controls that a family's models know.
type Steering struct {
	Domains    map[string]Domain
	ViewPoints map[string]string `yaml:"view-points"` // the sentence for each
	Controls   []ControlKind     // in the order in which a model reads them
}

// Steered reports whether actions or control videos steer the task's clip. They also decide its length.
func (t Task) Steered() bool { return t == Action || t == Transfer }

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

// fillSteering fills in what a steered job's other settings imply. Unless the user gave
// its length, that is one chunk until its inputs have been measured.
func (s *Settings) fillSteering() {
	switch s.Task {
	case Action:
		s.fillAction()
	case Transfer:
		s.fillTransfer()
	default:
		return
	}
	if !s.Given("num-frames") {
		s.Frames = s.ChunkFrames
	}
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

func names[V any](of map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(of)), ", ") }
