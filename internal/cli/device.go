package cli

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"cosmos/internal/batch"
	"cosmos/internal/job"
	"cosmos/internal/machine"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// newEnvironment opens the devices that s asks for. They stay open until the process ends.
func newEnvironment(cmd *cobra.Command, s settings.Settings) (job.Environment, error) {
	m, err := machine.Open(cmd.Context(), machineOptions(cmd, s))
	if err != nil {
		return job.Environment{}, err
	}
	return job.Environment{Device: m.Placement, Precision: m.Precision, Hub: hubOptions(cmd, s), Observer: m.Observer, Version: Version()}, nil
}

func isDemo(name string) bool { return settings.FindPreset(name)[settings.Txt2Img].BuiltIn }

// realModel returns the first model of a batch that is not the demo, or else the demo.
func realModel(plan *batch.Plan) (name string) {
	_ = plan.Each(func(j batch.Job) error {
		name = j.Model
		if !isDemo(name) {
			return io.EOF
		}
		return nil
	})
	return name
}

// machineOptions says which devices s asks for, and reports to cmd's standard error.
func machineOptions(cmd *cobra.Command, s settings.Settings) machine.Options {
	g := s.GPU
	if !g.Stream {
		g.TransformerKept = cmp.Or(g.TransformerKept, new(100))
	}
	return machine.Options{
		Device: s.Device, TransformerDevice: g.TransformerDevice, T5Device: g.T5Device, VAEDevice: g.VAEDevice,
		Precision: s.Precision, Threads: s.Threads, ShortJob: isDemo(s.Model),
		T5Kept: g.T5Kept, TransformerKept: g.TransformerKept, LowVRAM: g.LowVRAM, Graphs: g.Graphs, Profile: g.Profile, EngineDir: g.EngineDir,
		Observer: newConsole(cmd.ErrOrStderr(), s.Quiet), Trace: cmd.ErrOrStderr(),
	}
}

// identifier finds the family of each model that a command is given.
func identifier(cmd *cobra.Command) settings.Identifier {
	return model.NewIdentifier(cmd.Context(), func(s settings.Settings) hub.Options { return hubOptions(cmd, s) })
}

// hubOptions says how to reach the hub, and reports downloads to cmd's standard error.
func hubOptions(cmd *cobra.Command, s settings.Settings) hub.Options {
	options := hub.Options{Token: s.Token, CacheDir: s.CacheDir}
	if !s.Quiet {
		options.Progress = newDownloadMeter(cmd.ErrOrStderr())
	}
	return options
}
