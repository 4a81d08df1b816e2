// Package machine opens the devices that a job runs on: the processor, CUDA, TensorRT, and Vulkan or Metal through ggml.
package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/job"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// Options say which devices to open, and how.
type Options struct {
	// Device is auto, cpu, cuda, tensorrt, vulkan or metal. The last four may end in a GPU's number, as in cuda:1.
	// The transformer may have two GPUs, as in cuda:0,cuda:1. The other networks then run on the first.
	Device string
	// These give a network another device than Device, unless they are empty.
	TransformerDevice, T5Device, VAEDevice string
	// Precision is bf16 or fp32. Anything else means the fastest on the transformer's device.
	Precision string
	Threads   int
	// ShortJob lets auto take the processor, with a warning, on a machine whose GPU cannot be used.
	ShortJob bool

	T5Kept, TransformerKept *int // as in [pipeline.Placement]
	LowVRAM                 bool // keep one network at a time on a GPU
	Graphs                  bool // replay the runs that repeat as CUDA graphs
	Profile                 bool // mark the stages for NVIDIA's profilers
	EngineDir               string

	// Observer is told of slow paths and of engines being built. Trace takes the lines of COSMOS_CUDA_DEBUG=trace.
	Observer job.Observer
	Trace    io.Writer
}

// A Machine is the devices that some options name, each opened once.
type Machine struct {
	// Placement gives each network its device.
	Placement pipeline.Placement
	Precision tensor.DType
	// Observer is that of the options, which also marks the stages for a profiler if they ask for that.
	Observer job.Observer

	options   Options
	processor backend.Device
	gpus      map[int]gpu               // by ordinal
	engines   map[string]*nn.SharedCard // the GPUs with TensorRT, by the user's name for them
	others    map[string]*nn.SharedCard // the GPUs of ggml, by kind and number, and the choice of auto
	undo      []func() error            // for Close

	inHostMemory []*nn.SharedCard // the GPUs of ggml that have no memory of their own
}

// A gpu is an open card, or the reason why it cannot be used.
type gpu struct {
	shared *nn.SharedCard
	err    error
}

// Open opens the devices. The transformer's comes first, since it decides the precision.
func Open(ctx context.Context, opt Options) (*Machine, error) {
	if opt.Graphs && (opt.LowVRAM || opt.TransformerKept != nil && *opt.TransformerKept < 100) {
		opt.Observer.Warn("--use-cuda-graph is off, because the transformer's weights move")
		opt.Graphs = false
	}
	m, err := newMachine(opt)
	if err != nil {
		return nil, err
	}
	if err := m.place(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func newMachine(opt Options) (*Machine, error) {
	processor, err := cpu.New(cpu.Options{Threads: opt.Threads, Kernels: os.Getenv("COSMOS_CPU_KERNELS")})
	if err != nil {
		return nil, err
	}
	return &Machine{Observer: opt.Observer, options: opt, processor: processor, gpus: map[int]gpu{}, engines: map[string]*nn.SharedCard{}, others: map[string]*nn.SharedCard{}}, nil
}

// Close gives the GPUs back. The pipelines that use them must have been closed.
func (m *Machine) Close() (err error) {
	for _, undo := range slices.Backward(m.undo) {
		err = errors.Join(err, undo())
	}
	m.undo = nil
	return err
}

func (m *Machine) place(ctx context.Context) (err error) {
	opt, p := m.options, &m.Placement
	p.T5Kept, p.TransformerKept, p.HostMemory = opt.T5Kept, opt.TransformerKept, hostMemory()
	if p.Device, err = m.device(ctx, "transformer-device", opt.TransformerDevice); err != nil {
		return err
	}
	m.Precision = m.precisionOn(p.Device)
	m.options.Precision = m.Precision.String()
	if p.Second, err = m.second(ctx); err != nil {
		return err
	}
	if p.T5, err = m.device(ctx, "t5-device", opt.T5Device); err != nil {
		return err
	}
	if p.VAE, err = m.device(ctx, "vae-device", opt.VAEDevice); err != nil {
		return err
	}
	// A stage on the processor is planned with all the host's memory, so no idle network may hold some of it.
	if slices.Contains([]backend.Device{p.Device, p.T5, p.VAE}, m.processor) {
		for _, gpu := range m.inHostMemory {
			gpu.OneAtATime = true
		}
	}
	return nil
}

// second returns the transformer's second GPU, if it has one.
func (m *Machine) second(ctx context.Context) (backend.Device, error) {
	flag, names := "device", m.options.Device
	if m.options.TransformerDevice != "" {
		flag, names = "transformer-device", m.options.TransformerDevice
	}
	first, second, two := strings.Cut(names, ",")
	if !two {
		return nil, nil
	}
	kind, _, numbered := strings.Cut(first, ":")
	if !numbered || !strings.HasPrefix(second, kind+":") || strings.Contains(second, ",") || ordinalOf(first) == ordinalOf(second) {
		return nil, usage.Errorf("--%s %s: give two different GPUs of one kind, as in cuda:0,cuda:1", flag, names)
	}
	return m.device(ctx, flag, second)
}

// device returns the one that a flag names, or else that of --device.
func (m *Machine) device(ctx context.Context, flag, name string) (backend.Device, error) {
	if name == "" {
		flag, name = "device", cmp.Or(m.options.Device, settings.Auto)
	}
	name, _, _ = strings.Cut(name, ",")
	kind, _, _ := strings.Cut(name, ":")
	if kind == "cpu" {
		return m.processor, nil
	}
	if kind == "vulkan" || kind == "metal" {
		gpu, err := m.throughGGML(name)
		if err != nil {
			return nil, fmt.Errorf("--%s %s: %w; or use --%[1]s cpu", flag, name, err)
		}
		return gpu, nil
	}
	ordinal := ordinalOf(name)
	card, known := m.gpus[ordinal]
	if !known {
		card.shared, card.err = m.open(ordinal)
		m.gpus[ordinal] = card
	}
	switch {
	case card.err == nil && kind == "cuda":
		return card.shared, nil
	case card.err == nil:
		return m.withTensorRT(flag, name, card.shared)
	case kind != settings.Auto || ctx.Err() != nil:
		return nil, fmt.Errorf("--%s %s: %w; or use --%[1]s cpu", flag, name, card.err)
	case m.insteadOfCUDA(card.err) != nil:
		return m.insteadOfCUDA(card.err), nil
	case errors.Is(card.err, errNoGPU):
	case !m.options.ShortJob:
		return nil, usage.Errorf("this machine's NVIDIA GPU cannot be used: %w; or give --%s cpu to run on the CPU, which is far slower", card.err, flag)
	case !known:
		m.Observer.Warn(fmt.Sprintf("running on the CPU, because the GPU cannot be used: %v", card.err))
	}
	return m.processor, nil
}

// ordinalOf returns the GPU that a device's name means. If it has no number, the tasks that one srun
// starts on a node take the visible GPUs in turn.
func ordinalOf(name string) int {
	if _, number, numbered := strings.Cut(name, ":"); numbered {
		ordinal, _ := strconv.Atoi(number)
		return ordinal
	}
	task, _ := strconv.Atoi(os.Getenv("SLURM_LOCALID"))
	if task <= 0 {
		return 0
	}
	return task % max(CountGPUs(), 1)
}

// open returns a GPU for the networks to share.
func (m *Machine) open(ordinal int) (shared *nn.SharedCard, err error) {
	card, err := m.openGPU(ordinal, func() error { return shared.EvictAll() })
	if err != nil {
		return nil, err
	}
	return m.share(card)
}

func (m *Machine) share(card backend.Card) (*nn.SharedCard, error) {
	shared, err := nn.NewSharedCard(card)
	shared.OneAtATime = m.options.LowVRAM
	m.undo = append(m.undo, shared.EvictAll)
	return shared, err
}

// precisionOn returns the user's precision, or else the device's own.
func (m *Machine) precisionOn(device backend.Device) tensor.DType {
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F32} {
		if m.options.Precision == dtype.String() {
			return dtype
		}
	}
	return device.Precision()
}
