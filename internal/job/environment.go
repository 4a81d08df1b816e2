package job

import (
	"context"

	"cosmos/internal/guard"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/cache"
)

// An Environment is where jobs run.
type Environment struct {
	Device    backend.Device
	Precision tensor.DType
	Hub       hub.Options
	Observer  Observer // hears of all that belongs to no one job, such as opening a model
	Version   string

	// Prompts keeps T5's states, and Unfinished the progress of failed jobs. Either is off if its Path is empty.
	Prompts, Unfinished cache.Folder
	// Archive keeps the files that jobs replace. It may be nil.
	Archive *Archive
	// Guard may be nil. Unguarded, if set, is then called for each model of NVIDIA's that is opened.
	Guard     guard.Guard
	Unguarded func()
}

// An Observer is told of progress, and of what else the user should know.
type Observer interface {
	pipeline.Observer
	Note(message string)
}

// provenance adds the facts about this run to those about what it was made from.
func (e Environment) provenance(s settings.Settings, p settings.Provenance) settings.Provenance {
	p.Version, p.Device, p.Output = e.Version, e.Device.Name(), settings.AbbreviateHome(s.Output)
	p.Guard, p.GuardArguments = "none", guard.Digest(e.Guard)
	if e.Guard != nil {
		p.Guard = e.Guard.Name()
	}
	return p
}

// Screen shows the guard, if there is one, the prompts and the input. It comes before any work on them.
func (e Environment) Screen(ctx context.Context, s settings.Settings, input Input) error {
	if e.Guard == nil {
		return nil
	}
	return e.Guard.Check(ctx, guard.Request{Stage: guard.Input, Prompts: s.PromptsToGuard(), Frames: input.Sample()})
}
