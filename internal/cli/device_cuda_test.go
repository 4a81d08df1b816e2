//go:build cuda

package cli_test

import (
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestCUDAScripts runs testdata/cuda/*.txtar on the stand-in.
func TestCUDAScripts(t *testing.T) { runOnStandIn(t, "testdata/cuda") }

// needStandIn returns the stand-in's folder.
func needStandIn(t *testing.T) string {
	standIn, _, _ := strings.Cut(os.Getenv("COSMOS_CUDA_LIBS"), ":")
	if filepath.Base(standIn) != "standin" {
		t.Skip("this needs the stand-in; run make test-cuda")
	}
	return standIn
}

// freshCache returns a folder for COSMOS_CACHE_DIR that has no verdicts. It shares the compiled kernels, which take seconds.
func freshCache(t *testing.T) string {
	folder, kernels := t.TempDir(), filepath.Join(os.Getenv("COSMOS_CACHE_DIR"), "kernels")
	if err := errors.Join(os.MkdirAll(kernels, 0o777), os.Symlink(kernels, filepath.Join(folder, "kernels"))); err != nil {
		t.Fatal(err)
	}
	return folder
}

func runOnStandIn(t *testing.T, scripts string) {
	standIn := needStandIn(t)
	testscript.Run(t, testscript.Params{
		Dir:                 scripts,
		RequireExplicitExec: true,
		Cmds:                scriptCommands,
		// [driver] holds on a machine that has NVIDIA's.
		Condition: func(name string) (bool, error) {
			_, err := os.Stat("/proc/driver/nvidia")
			return name == "driver" && err == nil, nil
		},
		Setup: func(env *testscript.Env) error {
			testdata, err := filepath.Abs("../../testdata")
			env.Setenv("TESTDATA", testdata)
			env.Setenv("STANDIN", standIn)
			env.Setenv("COSMOS_CACHE_DIR", freshCache(t))
			env.Setenv("HF_HUB_OFFLINE", "1")
			env.Setenv("COSMOS_PROMPT_CACHE_MIB", "0")
			for _, name := range []string{"COSMOS_CUDA_LIBS", "COSMOS_ONNX_WORKER", "COSMOS_RTX_LIBS"} {
				env.Setenv(name, os.Getenv(name))
			}
			return err
		},
	})
}

// The program must start where NVIDIA's libraries are missing, and must not pass for them where they are not.
func TestCUDAIsNotLinked(t *testing.T) {
	program, err := elf.Open(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	names, _ := program.ImportedLibraries()
	symbols, _ := program.DynamicSymbols()
	for _, symbol := range symbols {
		names = append(names, symbol.Name)
	}
	for _, name := range names {
		if bare := strings.TrimPrefix(name, "lib"); strings.HasPrefix(bare, "cu") || strings.HasPrefix(bare, "nv") {
			t.Errorf("the program imports or exports %s", name)
		}
	}
	if len(symbols) == 0 {
		t.Error("the program has no dynamic symbols to check")
	}
}
