// Package nntest compares networks with one recorded pass of the reference implementation.
package nntest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// A Setup is a pair of models, a device and a precision.
type Setup struct {
	Root      string // holds txt2img, video2world and passes.safetensors
	Device    backend.Device
	Precision tensor.DType
	// Tolerance bounds the relative error of a whole network's output.
	Tolerance float64
}

// Rounding to float32 leaves a network about 1e-6 from the reference, whose sums run in
// another order. bf16 keeps 8 bits, 4e-3, and a deep network rounds some hundreds of times.
const (
	toleranceF32  = 1e-5
	toleranceBF16 = 3e-2
)

// start is the folder of the package under test, whatever a test changes to later.
var start, _ = os.Getwd()

// Testdata returns a path in the repository's testdata folder.
func Testdata(path string) string {
	root := start[:strings.LastIndex(filepath.ToSlash(start), "/internal/")]
	return filepath.Join(root, "testdata", path)
}

// Each runs test on the tiny models in testdata, on each device and in each precision.
// If COSMOS_FULL_SIZE names the output of tools/fullsize.py, it also runs on that.
func Each(t *testing.T, test func(*testing.T, Setup)) {
	EachIn(t, Testdata("models"), test)
	if root := os.Getenv("COSMOS_FULL_SIZE"); root != "" {
		OnCPU(t, "full", root, test)
	}
}

// EachIn runs test on the tiny models under root, on each device and in each precision.
func EachIn(t *testing.T, root string, test func(*testing.T, Setup)) {
	t.Run("ref", func(t *testing.T) { test(t, Setup{root, ref.Device{}, tensor.F32, toleranceF32}) })
	OnCPU(t, "cpu", root, test)
}

// OnCPU runs test on the models under root in each precision, as subtests that begin with name.
func OnCPU(t *testing.T, name, root string, test func(*testing.T, Setup)) {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Run(name+"-fp32", func(t *testing.T) { test(t, Setup{root, device, tensor.F32, toleranceF32}) })
	t.Run(name+"-bf16", func(t *testing.T) { test(t, Setup{root, device, tensor.BF16, toleranceBF16}) })
}

// Open returns the config and the weights of a component, such as txt2img/vae, having checked its layout.
func Open[Config interface{ Layout() nn.Layout }](t *testing.T, s Setup, component string, parse func([]byte) (Config, error)) (Config, *nn.Weights) {
	t.Helper()
	folder := filepath.Join(s.Root, component)
	data, err := os.ReadFile(filepath.Join(folder, "config.json"))
	if err != nil {
		t.Fatal(err)
	}
	config, err := parse(data)
	if err != nil {
		t.Fatal(err)
	}
	src := source(t, folder)
	if faults := config.Layout().Faults(src); len(faults) > 0 {
		t.Fatal(faults)
	}
	return config, &nn.Weights{Source: src, Device: s.Device, Precision: s.Precision}
}

// Value returns a tensor of the recorded pass.
func (s Setup) Value(t *testing.T, name string) tensor.Tensor {
	t.Helper()
	return Load(t, filepath.Join(s.Root, "passes.safetensors"), name)
}

// Load returns a tensor of a safetensors file.
func Load(t *testing.T, path, name string) tensor.Tensor {
	t.Helper()
	value, err := source(t, path).Tensor(name)
	if err != nil {
		t.Fatalf("%s: %s: %v", path, name, err)
	}
	return value
}

func source(t *testing.T, path string) weights.Source {
	t.Helper()
	src, err := weights.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { src.Close() })
	return src
}
