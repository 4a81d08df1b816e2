package pipeline

import (
	"fmt"
	"time"
)

// A Stage is a part of a job whose time is measured. The names are those of NVIDIA's TensorRT demo.
type Stage string

// The stages.
const (
	TextStage    Stage = "t5"
	EncodeStage  Stage = "vae_encoder"
	DenoiseStage Stage = "transformer"
	DecodeStage  Stage = "vae"
	GuardStage   Stage = "guard" // of the output
	WriteStage   Stage = "write"
)

// Stages lists them in order.
var Stages = []Stage{TextStage, EncodeStage, DenoiseStage, DecodeStage, GuardStage, WriteStage}

// A Phase is one run of a stage.
type Phase struct {
	Stage         Stage
	Chunk, Chunks int // which of the clip's it denoises or decodes, from 0
	Units         int // equal parts of its work, each of which ends with [Observer.Advance]
}

// String says what is being done.
func (p Phase) String() string {
	switch {
	case p.Stage == TextStage:
		return "reading the prompt"
	case p.Stage == EncodeStage:
		return "encoding the input"
	case p.Stage == DenoiseStage && p.Chunks > 1:
		return fmt.Sprintf("denoising chunk %d of %d", p.Chunk+1, p.Chunks)
	case p.Stage == DenoiseStage:
		return "denoising"
	case p.Stage == DecodeStage:
		return "decoding"
	}
	return string(p.Stage)
}

// An Observer shows a job's progress.
type Observer interface {
	Begin(Phase)
	Advance()
	// End follows each Begin, whether or not the stage succeeded.
	End()
	Warn(message string)
}

// A Monitor times the stages, and tells an observer of them.
type Monitor struct {
	Observer
	Times map[Stage]time.Duration
	// Skipped counts the steps that were forecast.
	Skipped int

	inner time.Duration // spent in stages within the one that is running
}

// Time counts the time that do takes towards a stage, less that of stages within it.
func (m *Monitor) Time(stage Stage, do func() error) error {
	start, outer := time.Now(), m.inner
	m.inner = 0
	err := do()
	elapsed := time.Since(start)
	if m.Times == nil {
		m.Times = map[Stage]time.Duration{}
	}
	m.Times[stage] += elapsed - m.inner
	m.inner = outer + elapsed
	return err
}

// run is Time with progress.
func (m *Monitor) run(phase Phase, do func() error) error {
	m.Begin(phase)
	defer m.End()
	return m.Time(phase.Stage, do)
}

func (m *Monitor) skipStep(units int) {
	for m.Skipped++; units > 0; units-- {
		m.Advance()
	}
}
