package machine

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"cosmos/internal/sys/usage"
)

// errNoGPU is the one reason for which auto gives a long job to the CPU.
var errNoGPU = errors.New("there is no GPU to use")

// root is the file system in which cards are looked for. Tests replace it.
var root = os.DirFS("/")

// unreachable returns the error for a process that can reach no GPU. That is [errNoGPU] unless
// the machine has a card, in which case the user needs the remedy.
func unreachable(cause error, remedy string) error {
	if expectsGPU() {
		return usage.Errorf("%w; %s", cause, remedy)
	}
	return usage.Errorf("%w: %w", errNoGPU, cause)
}

func expectsGPU() bool { return hasCard() && !cardsAreHidden() }

// cardsAreHidden reports whether the user or a scheduler has given this process no GPU on purpose.
func cardsAreHidden() bool {
	visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	return set && slices.Contains([]string{"", "-1", "NoDevFiles"}, strings.TrimSpace(visible))
}

// hasCard reports whether there is an NVIDIA GPU, with or without its driver.
func hasCard() bool {
	// A sandbox, a Jetson and WSL show no card on the bus.
	for _, pattern := range []string{"dev/nvidia[0-9]*", "dev/nvgpu", "usr/lib/wsl/lib/libcuda.so.1"} {
		if found, _ := fs.Glob(root, pattern); len(found) > 0 {
			return true
		}
	}
	const nvidia, displayController = "0x10de", "0x03"
	vendors, _ := fs.Glob(root, "sys/bus/pci/devices/*/vendor")
	return slices.ContainsFunc(vendors, func(file string) bool {
		vendor, _ := fs.ReadFile(root, file)
		class, _ := fs.ReadFile(root, path.Join(path.Dir(file), "class"))
		return strings.HasPrefix(string(vendor), nvidia) && strings.HasPrefix(string(class), displayController)
	})
}
