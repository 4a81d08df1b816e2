package cli

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"cosmos/internal/job"
	"cosmos/internal/machine"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/usage"
)

// A gpuList is the value of --gpus. The zero gpuList leaves the choice to --device.
type gpuList struct {
	all      bool
	ordinals []int
}

func parseGPUs(text string, s settings.Settings) (list gpuList, err error) {
	if text == "" {
		return list, nil
	}
	if s.Device == "cpu" || strings.Contains(s.Device+s.GPU.TransformerDevice+s.GPU.T5Device+s.GPU.VAEDevice, ":") {
		return list, usage.Errorf("--gpus chooses the GPUs, so --device and its like can only name their kind, such as cuda; remove one or the other")
	}
	if list.all = strings.EqualFold(text, "all"); list.all {
		if s.Device == "vulkan" || s.Device == "metal" {
			return list, usage.Errorf("--gpus all counts only CUDA's GPUs; give the numbers that cosmos doctor lists for %s, as in --gpus 0,1", s.Device)
		}
		return list, nil
	}
	for number := range strings.SplitSeq(text, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(number))
		if err != nil || n < 0 || slices.Contains(list.ordinals, n) {
			return list, usage.Errorf("--gpus must be all, or the numbers of different GPUs, as in 0,2, not %.40q", text)
		}
		list.ordinals = append(list.ordinals, n)
	}
	return list, nil
}

// open is [newJobEnvironment] with a device for each of the GPUs.
func (l gpuList) open(cmd *cobra.Command, s settings.Settings, guards *guardFlags) (job.Environment, error) {
	if l.all {
		for n := range max(machine.CountGPUs(), 1) { // if there is none, opening the first says why
			l.ordinals = append(l.ordinals, n)
		}
	}
	if len(l.ordinals) == 0 {
		return newJobEnvironment(cmd, s, guards)
	}
	env, err := newJobEnvironment(cmd, onGPU(s, l.ordinals[0]), guards)
	if err != nil || len(l.ordinals) == 1 {
		return env, err
	}
	s.Precision, env.Observer = env.Precision.String(), &sharedConsole{Observer: env.Observer}
	for _, n := range l.ordinals[1:] {
		other, err := newEnvironment(cmd, onGPU(s, n))
		if err != nil {
			return env, err
		}
		env.OtherDevices = append(env.OtherDevices, other.Device)
	}
	return env, nil
}

// onGPU moves each network that is not on the CPU to one GPU.
func onGPU(s settings.Settings, ordinal int) settings.Settings {
	s.Device = cmp.Or(s.Device, settings.Auto)
	for _, device := range []*string{&s.Device, &s.GPU.TransformerDevice, &s.GPU.T5Device, &s.GPU.VAEDevice} {
		if *device == settings.Auto {
			*device = "cuda"
		}
		if *device != "" && *device != "cpu" {
			*device = fmt.Sprint(*device, ":", ordinal)
		}
	}
	return s
}

func deviceNames(env job.Environment) string {
	names := []string{env.Device.Name()}
	for _, device := range env.OtherDevices {
		names = append(names, device.Name())
	}
	return strings.Join(names, ", ")
}

// A sharedConsole serves several devices at once. It shows no bars, and says only once what each of them would say.
type sharedConsole struct {
	job.Observer
	said sync.Map
}

func (*sharedConsole) Begin(pipeline.Phase) {}
func (*sharedConsole) Advance()             {}
func (*sharedConsole) End()                 {}

func (c *sharedConsole) Note(message string) {
	if _, said := c.said.LoadOrStore(sha256.Sum256([]byte(message)), true); !said {
		c.Observer.Note(message)
	}
}
