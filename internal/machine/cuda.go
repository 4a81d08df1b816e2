//go:build cuda

package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cuda"
	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/hub"
	"cosmos/internal/sys/cache"
	"cosmos/internal/sys/usage"
)

// openGPU returns a GPU under the safety net. evict frees its memory for a check.
func (m *Machine) openGPU(ordinal int, evict func() error) (backend.Card, error) {
	reserve, reserveErr := numberFrom("COSMOS_GPU_RESERVE_MIB")
	timeout, timeoutErr := numberFrom("COSMOS_GPU_TIMEOUT")
	if err := cmp.Or(reserveErr, timeoutErr); err != nil {
		return nil, err
	}
	options := cuda.Options{Ordinal: ordinal, Reserve: reserve << 20, Replay: m.options.Graphs, Mark: m.options.Profile}
	checks, verdicts := safety.Options{Warn: m.Observer.Warn, Evict: evict}, ""
	if root := hub.OwnCache(); root != "" {
		options.Cache = cache.Folder{Path: filepath.Join(root, "kernels"), Limit: 64 << 20}
		options.Plans, verdicts = options.Cache, filepath.Join(root, "checks")
	}
	for word := range strings.FieldsFuncSeq(strings.ToLower(os.Getenv("COSMOS_CUDA_DEBUG")), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch word {
		case "trace":
			options.Trace = m.options.Trace
		case "unchecked":
			checks.Unchecked = true
		case "plain":
			checks.Plain = true
		default:
			m.Observer.Warn(fmt.Sprintf("COSMOS_CUDA_DEBUG takes trace, unchecked and plain, not %.40q", word))
		}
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
	log := safety.NewLog(verdicts, gpu)
	log.Timeout = cmp.Or(time.Duration(timeout)*time.Second, log.Timeout)
	return safety.New(gpu, log, checks)
}

// numberFrom returns the value of an environment variable, or 0 if it has none.
func numberFrom(variable string) (int64, error) {
	text := strings.TrimSpace(os.Getenv(variable))
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 20)
	if err != nil {
		return 0, usage.Errorf("%s must be a whole number below a million, not %.40q", variable, text)
	}
	return int64(n), nil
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
