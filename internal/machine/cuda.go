//go:build cuda

package machine

import (
	"errors"
	"fmt"
	"path/filepath"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/hub"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/usage"
)

// openGPU returns a GPU under the safety net. evict frees its memory for a check.
func (m *Machine) openGPU(ordinal int, evict func() error) (backend.Card, error) {
	s, err := m.gpuSettings(evict)
	if err != nil {
		return nil, err
	}
	options := cuda.Options{Ordinal: ordinal, Reserve: s.reserve, Replay: m.options.Graphs, Mark: m.options.Profile, Evict: evict}
	if root := hub.OwnCache(); root != "" {
		options.Cache = cache.Folder{Path: filepath.Join(root, "kernels"), Limit: 64 << 20}
		options.Plans = options.Cache
	}
	if s.trace {
		options.Trace = m.options.Trace
	}
	gpu, err := cuda.Open(options)
	if absent := new(nvidia.Absent); errors.As(err, absent) {
		return nil, unreachable(absent.Reason, driverRemedy())
	} else if err != nil {
		return nil, err
	}
	m.undo = append(m.undo, gpu.Close)
	if m.options.Precision == tensor.BF16.String() && gpu.Precision() != tensor.BF16 {
		return nil, usage.Errorf("the %s has no bf16, so give --precision fp32", gpu.Context().Name)
	}
	if options.Mark {
		if err := nvidia.NVTX().Err; err != nil {
			m.Observer.Warn(fmt.Sprintf("--nvtx-profile will mark nothing: %v; run `%s`", err, nvidia.InstallCommand))
		}
		m.Observer = &profiler{Observer: m.options.Observer, mark: nvidia.Mark, capture: gpu.Profile}
	}
	return s.underNet(gpu)
}

// driverRemedy is for a machine with a card that the driver does not offer.
func driverRemedy() string {
	if nvidia.Driver().Path == "" {
		return "install NVIDIA's driver (on Ubuntu: sudo ubuntu-drivers install) or, in a container, start it with --gpus all"
	}
	return "see whether nvidia-smi lists the card and, under Slurm, ask for it with --gpus=1"
}

// CountGPUs returns how many GPUs --device cuda:N can name.
func CountGPUs() int {
	gpus, _ := nvidia.GPUs()
	return len(gpus)
}

const installLibraries = "in cosmos's folder, run: " + nvidia.InstallCommand

// examineCUDA says what there is of the driver, the GPUs and the libraries, and what to do first if they are not enough.
func examineCUDA() (findings []Finding, next string) {
	for _, l := range append([]nvidia.Library{nvidia.Driver()}, nvidia.Libraries()...) {
		if l.Err != nil {
			findings, next = append(findings, Finding{l.Name, l.Err.Error()}), installLibraries
		} else {
			findings = append(findings, Finding{l.Name, l.Version + ", " + l.Path})
		}
	}
	cards, err := nvidia.GPUs()
	if err != nil && nvidia.Driver().Err == nil {
		findings = append(findings, Finding{"cuda", err.Error()})
	}
	for i, gpu := range cards {
		about := fmt.Sprintf("%s, compute capability %d.%d, %d MiB", gpu.Name, gpu.Capability/10, gpu.Capability%10, gpu.Memory>>20)
		findings = append(findings, Finding{fmt.Sprint("cuda:", i), about})
	}
	switch absent := errors.As(err, new(nvidia.Absent)); {
	case absent && !expectsGPU():
		next = ""
	case absent:
		next = driverRemedy()
	case err != nil:
		next = "upgrade or reinstall NVIDIA's driver, and restart the machine"
	}
	return findings, next
}
