package cpu_test

import (
	"os"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/sys/usage"
)

func device(t testing.TB, opt cpu.Options) *cpu.Device {
	t.Helper()
	d, err := cpu.New(opt)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// TestOperators tests every set of kernels, or the one that COSMOS_CPU_KERNELS names.
func TestOperators(t *testing.T) {
	names := cpu.Available()
	if name := os.Getenv("COSMOS_CPU_KERNELS"); name != "" {
		names = []string{name}
	}
	var devices []backend.Device
	for _, name := range names {
		devices = append(devices, device(t, cpu.Options{Kernels: name, Threads: 3}))
	}
	t.Log("kernels:", names)
	optest.Run(t, devices...)
}

func TestEightBits(t *testing.T) {
	var devices []backend.Device
	for _, d := range cpu.Int8Devices(3) {
		devices = append(devices, d)
	}
	t.Run("arithmetic", func(t *testing.T) { optest.RunInt8(t, devices...) })
	t.Run("stored", func(t *testing.T) { optest.RunQuantized(t, devices...) })
}

func TestThreadsChangeNothing(t *testing.T) {
	optest.Identical(t, device(t, cpu.Options{Threads: 1}), device(t, cpu.Options{Threads: 23}))
}

func TestUnknownKernels(t *testing.T) {
	if _, err := cpu.New(cpu.Options{Kernels: "mmx"}); !usage.Is(err) {
		t.Fatalf("got %v, want a usage error", err)
	}
}
