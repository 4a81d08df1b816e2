//go:build cuda

package machine

import (
	"errors"
	"os"
	"strings"
	"testing"

	"cosmos/internal/job"
	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/probe"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/usage"
)

// strict is an observer that takes a warning for a failure.
type strict struct {
	job.Observer
	t *testing.T
}

func (s strict) Warn(message string) { s.t.Error(message) }

func TestTwoCUDADevicesRunSideBySide(t *testing.T) {
	if !strings.Contains(os.Getenv("COSMOS_CUDA_LIBS"), "standin") {
		t.Skip("this needs the stand-in; run make test-cuda")
	}
	t.Setenv("COSMOS_CUDA_DEBUG", "unchecked")
	m, err := Open(t.Context(), Options{Device: "cuda:1,cuda:0", Observer: strict{t: t}})
	if err != nil {
		t.Fatal(err)
	}
	rate, _ := nn.RateOf(t.Context(), m.Placement.Device, tensor.BF16, 0)
	if first, second := m.Placement.Device.Name(), m.Placement.Second.Name(); first != "cuda (Stand-in 1)" || second != "cuda (Stand-in 0)" || rate.FLOPs.Linear < 5e14 {
		t.Errorf("got %s and %s, at %g FLOP/s", first, second, rate.FLOPs.Linear)
	}
	results := make(chan error)
	for _, device := range []backend.Device{m.Placement.Device, m.Placement.Second} {
		go func() { results <- probe.Compare(t.Context(), device, ref.Device{}, tensor.BF16) }()
	}
	if err := errors.Join(<-results, <-results, m.Close()); err != nil {
		t.Error(err)
	}

	for _, names := range []string{"cuda:0,cuda:0", "cuda:0,cpu", "cuda,cuda:1", "cuda:0,cuda:1,cuda:2", "cuda:0,cuda:2"} {
		if _, err := Open(t.Context(), Options{Device: names, Observer: strict{t: t}}); !usage.Is(err) {
			t.Errorf("%s: got %v", names, err)
		}
	}
}
