package job

import (
	"context"
	"regexp"

	"cosmos/internal/guard"
	"cosmos/internal/job/input"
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

	// Prompts keeps the text encoder's states, Int8 rounded weights, and Unfinished the progress of failed jobs. Each is off if its Path is empty.
	Prompts, Int8, Unfinished cache.Folder

	// OtherDevices each take jobs of their own, as Device does.
	OtherDevices []backend.Device

	// Guard may be nil. Unguarded, if set, is then called for each model of NVIDIA's that is opened.
	Guard     guard.Guard
	Unguarded func()

	// An engine shares these among its devices.
	archive *archive
	models  *modelCache
	// Each device has its own.
	reasoners reasoners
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

// screen shows the guard, if there is one, a job's prompts and input.
func (e Environment) screen(ctx context.Context, prompts []string, in input.Input) error {
	if e.Guard == nil {
		return nil
	}
	return e.Guard.Check(ctx, guard.Request{Stage: guard.Input, Prompts: prompts, Frames: in.Sample()})
}

// guardID stands for the guard in a receipt. It is empty if there is none.
func (e Environment) guardID() string {
	if e.Guard == nil {
		return ""
	}
	return shortDigest(guard.ID(e.Guard))
}

// threadCount is the part of a device's name that changes no result.
var threadCount = regexp.MustCompile(`threads: \d+`)

// key returns the key of a result that a version of cosmos computed here.
func (e Environment) key(version string, parts ...any) cache.Key {
	name := e.Device.Name()
	if p, ok := e.Device.(pipeline.Placement); ok && p.Second != nil && p.Second.Name() == p.Device.Name() {
		p.Second = nil // two cards of one kind give the bits of one
		name = p.Name()
	}
	return cache.NewKey(append(parts, version, threadCount.ReplaceAllString(name, ""), e.Precision.String())...)
}
