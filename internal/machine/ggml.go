//go:build cgo

package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"cosmos/internal/ml/backend/ggml"
	"cosmos/internal/ml/backend/ggml/lib"
	"cosmos/internal/ml/nn"
	"cosmos/internal/sys/usage"
)

const (
	installGGML   = "make ggml-libs"
	installVulkan = "sudo apt-get install mesa-vulkan-drivers"
)

// listGGML lists a backend's GPUs. Tests replace it.
var listGGML = ggml.GPUs

// nativeGGML is the kind of device that reaches this system's GPUs.
func nativeGGML() string {
	if runtime.GOOS == "darwin" {
		return lib.Metal
	}
	return lib.Vulkan
}

// backendOf returns ggml's backend for a kind of device. Tests and benchmarks put ggml's own CPU backend in its place.
func backendOf(kind string) string { return cmp.Or(os.Getenv("COSMOS_GGML_BACKEND"), kind) }

// throughGGML returns the GPU of a name, such as vulkan or vulkan:1.
func (m *Machine) throughGGML(name string) (*nn.SharedCard, error) {
	kind, _, numbered := strings.Cut(name, ":")
	if kind == lib.Metal && kind != nativeGGML() {
		return nil, usage.Errorf("only macOS has Metal, and other systems have vulkan")
	}
	gpus, err := listGGML(backendOf(kind))
	switch {
	case err != nil:
		return nil, usage.Errorf("%w; in cosmos's folder, run `%s`, or name ggml's folder in COSMOS_GGML_LIBS", err, installGGML)
	case len(gpus) == 0:
		return nil, usage.Errorf("ggml finds no GPU; install its driver (for AMD or Intel on Debian or Ubuntu: %s)", installVulkan)
	}
	ordinal := preferred(gpus)
	if numbered {
		ordinal = ordinalOf(name)
	}
	name = fmt.Sprint(kind, ":", ordinal)
	if m.others[name] == nil {
		if m.others[name], err = m.openGGML(kind, ordinal); err != nil {
			return nil, err
		}
	}
	return m.others[name], nil
}

// preferred returns a GPU with its own memory, or else any real one. The tasks that one srun starts on a node take those in turn.
func preferred(gpus []ggml.GPU) int {
	task, _ := strconv.Atoi(os.Getenv("SLURM_LOCALID"))
	for _, good := range []func(ggml.GPU) bool{func(g ggml.GPU) bool { return !g.Shared }, func(g ggml.GPU) bool { return !g.Software }} {
		var ordinals []int
		for i, g := range gpus {
			if good(g) {
				ordinals = append(ordinals, i)
			}
		}
		if ordinals != nil {
			return ordinals[max(task, 0)%len(ordinals)]
		}
	}
	return 0
}

func (m *Machine) openGGML(kind string, ordinal int) (*nn.SharedCard, error) {
	var shared *nn.SharedCard
	asked, err := m.gpuSettings(func() error { return shared.EvictAll() })
	if err != nil {
		return nil, err
	}
	threads := cmp.Or(m.options.Threads, runtime.GOMAXPROCS(0))
	gpu, err := ggml.Open(ggml.Options{Backend: backendOf(kind), Ordinal: ordinal, Reserve: asked.reserve, Host: hostMemory(), Threads: threads})
	if err != nil {
		return nil, usage.Errorf("%w", err)
	}
	m.undo = append(m.undo, gpu.Close)
	net, err := asked.underNet(gpu)
	if err != nil {
		return nil, err
	}
	if shared, err = m.share(net); gpu.Shared() {
		m.inHostMemory = append(m.inHostMemory, shared)
	}
	return shared, err
}

// insteadOfCUDA returns the GPU that auto takes when CUDA has failed for some reason, or nil.
func (m *Machine) insteadOfCUDA(reason error) *nn.SharedCard {
	gpu, known := m.others["auto"]
	if known {
		return gpu
	}
	name, err := autoGGML()
	if name != "" {
		gpu, err = m.throughGGML(name)
	}
	switch {
	case err != nil:
		m.Observer.Warn(fmt.Sprintf("running without %s: %v", nativeGGML(), err))
	case gpu != nil && errors.Is(reason, errNoGPU):
		m.Observer.Note(fmt.Sprintf("running on %s, through ggml", gpu.Name()))
	case gpu != nil:
		m.Observer.Warn(fmt.Sprintf("running on %s, through ggml, because CUDA cannot be used: %v", gpu.Name(), reason))
	}
	m.others["auto"] = gpu
	return gpu
}

// autoGGML names a real GPU that this process may take, if there is one.
func autoGGML() (string, error) {
	// Vulkan ignores the variables by which schedulers hand out cards, and would take another job's.
	isSet := func(variable string) bool {
		_, set := os.LookupEnv(variable)
		return set
	}
	if slices.ContainsFunc([]string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}, isSet) && !isSet("GGML_VK_VISIBLE_DEVICES") {
		return "", nil
	}
	gpus, err := listGGML(nativeGGML())
	if err != nil && !errors.Is(err, lib.ErrAbsent) && hasAnyGPU() {
		return "", fmt.Errorf("%w; in cosmos's folder, run `%s`", err, installGGML)
	}
	if len(gpus) == 0 {
		return "", nil
	}
	// An integrated GPU is no reason to leave NVIDIA's card idle, when a command would set that up.
	ordinal := preferred(gpus)
	if gpus[ordinal].Software || gpus[ordinal].Shared && expectsGPU() {
		return "", nil
	}
	return fmt.Sprint(nativeGGML(), ":", ordinal), nil
}

// hasAnyGPU reports whether there is one that can compute. A server's management chip has no render node.
func hasAnyGPU() bool {
	nodes, _ := fs.Glob(root, "dev/dri/renderD*")
	return len(nodes) > 0 || hasCard() || runtime.GOOS == "darwin"
}

// examineGGML says what there is of ggml, and checks each of its GPUs. It returns the command that would let it find one.
func (s *Survey) examineGGML(ctx context.Context, m *Machine, recheck bool) (next string) {
	kind := nativeGGML()
	gpus, err := listGGML(kind)
	library, _ := lib.Load()
	switch {
	case err != nil:
		s.Findings, next = append(s.Findings, Finding{"ggml", err.Error()}), "in cosmos's folder, run: "+installGGML
	case len(gpus) == 0:
		s.Findings, next = append(s.Findings, Finding{"ggml", "its " + kind + " backend finds no GPU"}), "for the GPU's Vulkan driver, run: "+installVulkan
	case library != nil:
		s.Findings = append(s.Findings, Finding{"ggml", library.Version + ", " + library.Path})
	}
	for i, gpu := range gpus {
		name := fmt.Sprint(kind, ":", i)
		_, total := gpu.Memory()
		about := fmt.Sprintf("%s, %d MiB", gpu.Name, total>>20)
		if gpu.Software {
			about += "; a software renderer, which auto never takes"
		} else if gpu.Shared {
			about += ", shared with the host"
		}
		s.Findings = append(s.Findings, Finding{name, about})
		if precisions := s.examineGPU(ctx, m, name, func() (*nn.SharedCard, error) { return m.openGGML(kind, i) }, recheck); precisions != nil {
			s.Devices = append(s.Devices, Device{name, precisions})
		}
		m.Close()
	}
	if !hasAnyGPU() || cardsAreHidden() {
		return ""
	}
	return next
}
