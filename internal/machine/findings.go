package machine

import (
	"cmp"
	"fmt"
	"strings"

	"cosmos/internal/ml/backend/cpu"
)

// A Finding says what there is of one part of the machine.
type Finding struct{ Subject, State string }

// A Survey is what the machine has.
type Survey struct {
	Findings []Finding
	// Devices are the names that --device can take here.
	Devices []string
	// Next is the first thing to do for a GPU that cannot be used in full yet. It is empty if there is none.
	Next string
}

// Examine looks at the processor, the GPUs and NVIDIA's libraries. It opens no GPU.
func Examine() Survey {
	processor, _ := cpu.New(cpu.Options{})
	s := Survey{Findings: []Finding{{"cpu", processor.Name() + "; kernels: " + strings.Join(cpu.Available(), ", ")}}, Devices: []string{"cpu"}}
	cuda, next := examineCUDA()
	tensorRT, usable, nextForTensorRT := examineTensorRT()
	s.Findings, s.Next = append(append(s.Findings, cuda...), tensorRT), cmp.Or(next, nextForTensorRT)
	for i := range countGPUs() {
		s.Devices = append(s.Devices, fmt.Sprint("cuda:", i))
		if usable(i) {
			s.Devices = append(s.Devices, fmt.Sprint("tensorrt:", i))
		}
	}
	return s
}
