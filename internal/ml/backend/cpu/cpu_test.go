package cpu_test

import (
	"os"
	"testing"

	features "golang.org/x/sys/cpu"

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

func TestInt8(t *testing.T) {
	for _, name := range cpu.Available() {
		t.Run(name, func(t *testing.T) {
			d := device(t, cpu.Options{Kernels: name, Threads: 3})
			if !d.HasInt8() {
				t.Skip("no 8-bit kernels")
			}
			optest.RunInt8(t, d)
			if slow := name != "avx2" && !features.X86.HasAVX512VNNI; d.SlowInt8() != slow {
				t.Errorf("SlowInt8 is not %v", slow)
			}
		})
	}
}

func TestThreadsChangeNothing(t *testing.T) {
	optest.Identical(t, device(t, cpu.Options{Threads: 1}), device(t, cpu.Options{Threads: 23}))
}

func TestUnknownKernels(t *testing.T) {
	if _, err := cpu.New(cpu.Options{Kernels: "mmx"}); !usage.Is(err) {
		t.Fatalf("got %v, want a usage error", err)
	}
}
