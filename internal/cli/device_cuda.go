//go:build cuda

package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cosmos/internal/backend"
	"cosmos/internal/backend/cuda"
	"cosmos/internal/backend/cuda/nvidia"
	"cosmos/internal/cache"
	"cosmos/internal/hub"
	"cosmos/internal/usage"
)

// openGPU returns a GPU that has passed a check.
func (m *machine) openGPU(ordinal int, check func(backend.Device) error) (backend.Card, error) {
	options := cuda.Options{Ordinal: ordinal, Warn: m.console.Warn, Replay: m.settings.GPU.Graphs, Mark: m.settings.GPU.Profile}
	if root := hub.OwnCache(); root != "" {
		options.Cache = cache.Folder{Path: filepath.Join(root, "kernels"), Limit: 64 << 20}
	}
	for word := range strings.FieldsFuncSeq(strings.ToLower(os.Getenv("COSMOS_CUDA_DEBUG")), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch word {
		case "trace":
			options.Trace = m.console.w
		case "unchecked":
			check = func(backend.Device) error { return nil }
		default:
			m.console.Warn(fmt.Sprintf("COSMOS_CUDA_DEBUG takes trace and unchecked, not %.40q", word))
		}
	}
	gpu, err := cuda.Open(options)
	if absent := new(nvidia.Absent); errors.As(err, absent) {
		return nil, usage.Errorf("%w: %w", errNoGPU, absent.Reason)
	} else if err != nil {
		return nil, err
	}
	if err := check(gpu); err != nil {
		gpu.Close()
		return nil, fmt.Errorf("%s failed its check against the CPU: %w; please report this, with the output of cosmos doctor", gpu.Name(), err)
	}
	if options.Mark {
		m.profiler = &profiler{Observer: m.console, mark: nvidia.Mark, capture: gpu.Profile}
	}
	return gpu, nil
}

// examineCUDA says what there is of the driver, the GPUs and the libraries.
func examineCUDA() (findings []finding, gpus int) {
	for _, l := range append([]nvidia.Library{nvidia.Driver()}, nvidia.Libraries()...) {
		if l.Err != nil {
			findings = append(findings, finding{l.Name, l.Err.Error()})
		} else {
			findings = append(findings, finding{l.Name, l.Version + ", " + l.Path})
		}
	}
	cards, err := nvidia.GPUs()
	if err != nil && nvidia.Driver().Err == nil {
		findings = append(findings, finding{"cuda", err.Error()})
	}
	for i, gpu := range cards {
		about := fmt.Sprintf("%s, compute capability %d.%d, %d MiB", gpu.Name, gpu.Capability/10, gpu.Capability%10, gpu.Memory>>20)
		findings = append(findings, finding{fmt.Sprint("cuda:", i), about})
	}
	return findings, len(cards)
}
