package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"cosmos/internal/backend"
	"cosmos/internal/backend/cpu"
	"cosmos/internal/backend/probe"
	"cosmos/internal/hub"
	"cosmos/internal/job"
	"cosmos/internal/nn"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/tensor"
)

// newEnvironment returns the devices and the precision that s asks for, and reports to cmd's standard error.
func newEnvironment(cmd *cobra.Command, s settings.Settings) (job.Environment, error) {
	m, err := newMachine(cmd, s)
	if err != nil {
		return job.Environment{}, err
	}
	place, err := m.place(cmd.Context())
	if err != nil {
		return job.Environment{}, err
	}
	env := job.Environment{Device: place, Precision: m.precision(place), Hub: hubOptions(cmd, s), Observer: m.console, Version: Version()}
	if m.profiler != nil {
		env.Observer = m.profiler
	}
	return env, nil
}

// A machine opens the devices that some settings name, each once.
type machine struct {
	settings  settings.Settings
	console   *console
	processor backend.Device
	gpus      map[int]opened      // by ordinal
	engines   map[string]*nn.Room // the GPUs with TensorRT, by the user's name for them
	profiler  *profiler           // set by a GPU that is opened for --nvtx-profile
}

func newMachine(cmd *cobra.Command, s settings.Settings) (*machine, error) {
	processor, err := cpu.New(cpu.Options{Threads: s.Threads, Kernels: os.Getenv("COSMOS_CPU_KERNELS")})
	return &machine{
		settings: s, console: newConsole(cmd.ErrOrStderr(), s.Quiet), processor: processor, gpus: map[int]opened{}, engines: map[string]*nn.Room{},
	}, err
}

// opened is a GPU, or the reason why it cannot be used.
type opened struct {
	room *nn.Room
	err  error
}

// errNoGPU is the one reason for which auto takes the CPU without a warning.
var errNoGPU = errors.New("there is no GPU to use")

// place gives each network its device. The transformer's comes first, since it decides the precision.
func (m *machine) place(ctx context.Context) (p pipeline.Placement, err error) {
	g := &m.settings.GPU
	p.T5Kept, p.TransformerKept = g.T5Kept, g.TransformerKept
	if !g.Stream {
		p.TransformerKept = cmp.Or(p.TransformerKept, new(100))
	}
	if g.Graphs && (g.LowVRAM || g.TransformerKept != nil && *g.TransformerKept < 100) {
		m.console.Warn("--use-cuda-graph is off, because the transformer's weights move")
		g.Graphs = false
	}

	if p.Device, err = m.device(ctx, "transformer-device", g.TransformerDevice); err != nil {
		return p, err
	}
	m.settings.Precision = m.precision(p.Device).String()
	if p.T5, err = m.device(ctx, "t5-device", g.T5Device); err == nil {
		p.VAE, err = m.device(ctx, "vae-device", g.VAEDevice)
	}
	return p, err
}

// device returns the one that a key names, or else that of --device.
func (m *machine) device(ctx context.Context, key, name string) (backend.Device, error) {
	if name == "" {
		key, name = "device", m.settings.Device
	}
	kind, number, _ := strings.Cut(name, ":")
	if kind == "cpu" {
		return m.processor, nil
	}
	ordinal, _ := strconv.Atoi(number)
	gpu, known := m.gpus[ordinal]
	if !known {
		gpu.room, gpu.err = m.open(ctx, ordinal)
		m.gpus[ordinal] = gpu
	}
	switch {
	case gpu.err == nil && kind == "cuda":
		return gpu.room, nil
	case gpu.err == nil:
		return m.withTensorRT(key, name, gpu.room)
	case kind != settings.Auto || ctx.Err() != nil:
		return nil, fmt.Errorf("--%s %s: %w; or use --%[1]s cpu", key, name, gpu.err)
	case !known && !errors.Is(gpu.err, errNoGPU):
		m.console.Warn(fmt.Sprintf("running on the CPU, which is far slower, because the GPU cannot be used: %v", gpu.err))
	}
	return m.processor, nil
}

// open returns a GPU that agrees with the processor.
func (m *machine) open(ctx context.Context, ordinal int) (*nn.Room, error) {
	card, err := m.openGPU(ordinal, func(gpu backend.Device) error { return probe.Compare(ctx, gpu, m.processor, m.precision(gpu)) })
	if err != nil {
		return nil, err
	}
	room, err := nn.NewRoom(card)
	room.Single = m.settings.GPU.LowVRAM
	return room, err
}

// precision returns the user's, or else the device's own.
func (m *machine) precision(device backend.Device) tensor.DType {
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F32} {
		if m.settings.Precision == dtype.String() {
			return dtype
		}
	}
	return device.Precision()
}

// hubOptions says how to reach the hub, and reports downloads to cmd's standard error.
func hubOptions(cmd *cobra.Command, s settings.Settings) hub.Options {
	options := hub.Options{Token: s.Token, CacheDir: s.CacheDir}
	if !s.Quiet {
		options.Progress = newDownloadMeter(cmd.ErrOrStderr())
	}
	return options
}
