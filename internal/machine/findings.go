package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"cosmos/internal/job"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/backend/safety"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
)

// A Finding says what there is of one part of the machine.
type Finding struct{ Subject, State string }

// A Survey is what the machine has.
type Survey struct {
	Findings []Finding
	// Failures are the checks of kernels that have failed, in this run or an earlier one.
	Failures []Finding
	// Devices are those that can be used here.
	Devices []Device
	// Next is the first thing to do for a GPU that cannot be used in full yet. It is empty if there is none.
	Next string
}

// A Device is a name that --device takes, with its precisions.
type Device struct {
	Name       string
	Precisions []tensor.DType
}

// Examine looks at the processor, NVIDIA's libraries and ggml. It opens each GPU as a job does, and runs
// every kind of operator on it. With recheck, it first forgets the verdicts of earlier runs.
func Examine(ctx context.Context, observer job.Observer, recheck bool) (s Survey, err error) {
	m, err := newMachine(Options{Observer: withoutWarnings{observer}, Trace: io.Discard})
	if err != nil {
		return s, err
	}
	defer m.Close()
	s.Findings = []Finding{{"cpu", m.processor.Name() + "; kernels: " + strings.Join(cpu.Available(), ", ")}}
	s.Devices = []Device{{"cpu", []tensor.DType{tensor.F32, tensor.BF16}}}
	cuda, next := examineCUDA()
	tensorRT, usable, nextForTensorRT := examineTensorRT()
	s.Findings, s.Next = append(append(s.Findings, cuda...), tensorRT), next
	for i := range CountGPUs() {
		name, open := fmt.Sprint("cuda:", i), func() (*nn.SharedCard, error) { return m.open(i) }
		if precisions := s.examineGPU(ctx, m, name, open, recheck); precisions != nil {
			s.Devices = append(s.Devices, Device{name, precisions})
			if usable(i) {
				s.Devices = append(s.Devices, Device{fmt.Sprint("tensorrt:", i), precisions})
			}
		}
		m.Close() // the GPU, whose memory others may need
	}
	// ggml is the remedy for a GPU that CUDA does not list, or cannot use although it has its libraries.
	if nextForGGML := s.examineGGML(ctx, m, recheck); next == "" && len(s.Devices) == 1 {
		s.Next = cmp.Or(nextForGGML, s.Next)
	}
	s.Next = cmp.Or(s.Next, nextForTensorRT)
	return s, ctx.Err()
}

// withoutWarnings keeps back what a survey lists among its failures.
type withoutWarnings struct{ job.Observer }

func (withoutWarnings) Warn(string) {}

// examineGPU returns a GPU's precisions, or nil if it cannot be used.
func (s *Survey) examineGPU(ctx context.Context, m *Machine, name string, open func() (*nn.SharedCard, error), recheck bool) []tensor.DType {
	unusable := func(err error) []tensor.DType {
		s.Findings = append(s.Findings, Finding{"checks", fmt.Sprintf("%s cannot be used: %v", name, err)})
		s.Next = cmp.Or(s.Next, fmt.Sprintf("%s cannot be used: %v; or give --device cpu", name, err))
		return nil
	}
	gpu, err := open()
	if err != nil {
		return unusable(err)
	}
	net, checked := gpu.Card.(*safety.Net)
	if checked && recheck {
		net.Log().Forget(ctx)
	}
	var broken []string // what has no method left
	for _, p := range probe.All {
		if err = p.Compare(ctx, gpu, m.processor, gpu.Precision()); errors.Is(err, backend.ErrLost) || ctx.Err() != nil {
			return unusable(cmp.Or(err, ctx.Err()))
		} else if err != nil {
			broken, s.Failures = append(broken, p.Name), append(s.Failures, Finding{"failed", name + ": " + err.Error()})
		}
	}
	state := fmt.Sprintf("%s passes %d of %d probes in %v", name, len(probe.All)-len(broken), len(probe.All), gpu.Precision())
	if checked {
		passed, steppedDown := 0, 0
		for _, v := range net.Log().Verdicts(ctx) {
			failure := fmt.Sprintf("%s: %v on %s: %s", name, v.Method, v.Operator, v.Failure)
			switch {
			case v.Failure == "":
				passed++
			case v.Last:
				broken, s.Failures = append(broken, v.Operator), append(s.Failures, Finding{"failed", failure})
			default:
				steppedDown, s.Failures = steppedDown+1, append(s.Failures, Finding{"stepped down", failure})
			}
		}
		state += fmt.Sprintf("; of its stored checks, %d passed and %d stepped down", passed, steppedDown)
	}
	s.Findings = append(s.Findings, Finding{"checks", state})
	if broken != nil {
		s.Next = cmp.Or(s.Next, fmt.Sprintf("%s cannot run %s, so a job that needs it fails; please report this", name, broken[0]))
	}
	return slices.Compact([]tensor.DType{tensor.F32, gpu.Precision()})
}
