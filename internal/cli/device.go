package cli

import (
	"os"

	"github.com/spf13/cobra"

	"cosmos/internal/backend/cpu"
	"cosmos/internal/hub"
	"cosmos/internal/job"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
)

// newEnvironment returns the device and the precision that s asks for, and reports to cmd's standard error.
func newEnvironment(cmd *cobra.Command, s settings.Settings) (job.Environment, error) {
	if s.Device != settings.Auto && s.Device != "cpu" {
		return job.Environment{}, s.Errorf("device", "%s is not in this version of cosmos, which runs on the CPU only; use --device cpu", s.Device)
	}
	device, err := cpu.New(cpu.Options{Threads: s.Threads, Kernels: os.Getenv("COSMOS_CPU_KERNELS")})
	if err != nil {
		return job.Environment{}, err
	}
	env := job.Environment{
		Device: device, Precision: device.Precision(), Hub: hubOptions(cmd, s),
		Observer: newConsole(cmd.ErrOrStderr(), s.Quiet), Version: Version(),
	}
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F32} {
		if s.Precision == dtype.String() {
			env.Precision = dtype
		}
	}
	return env, nil
}

// hubOptions says how to reach the hub, and reports downloads to cmd's standard error.
func hubOptions(cmd *cobra.Command, s settings.Settings) hub.Options {
	options := hub.Options{Token: s.Token, CacheDir: s.CacheDir}
	if !s.Quiet {
		options.Progress = newDownloadMeter(cmd.ErrOrStderr())
	}
	return options
}
