//go:build cuda

package cuda

import (
	_ "embed"
	"fmt"

	"cosmos/internal/ml/backend/cuda/nvidia"
	"cosmos/internal/sys/cache"
)

var (
	//go:embed kernels.cu
	floatKernels string
	//go:embed quantized.cu
	quantizedKernels string

	source = floatKernels + quantizedKernels
)

const (
	block = 256 // threads
	wide  = 8   // elements a thread, where the shapes allow
)

// cubinFormat is part of each key in the cache, so entries of another format are never found.
const cubinFormat = "cosmos kernels 1"

// loadKernels returns the module of each width.
func loadKernels(gpu *nvidia.Context, folder cache.Folder) (map[int]*nvidia.Module, error) {
	modules := map[int]*nvidia.Module{}
	for _, width := range []int{1, wide} {
		code, err := cubin(gpu.Capability, width, folder)
		if err == nil {
			modules[width], err = gpu.Load(code)
		}
		if err != nil {
			return nil, fmt.Errorf("preparing the kernels: %w", err)
		}
	}
	return modules, nil
}

// cubin returns the kernels' machine code, from the cache if it is there.
func cubin(capability, width int, folder cache.Folder) ([]byte, error) {
	options := []string{
		fmt.Sprint("--gpu-architecture=sm_", capability), "--std=c++17", fmt.Sprint("-DBLOCK=", block), fmt.Sprint("-DWIDTH=", width),
	}
	compile := func() ([]byte, error) { return nvidia.Compile("kernels.cu", source, options) }
	if folder.Path == "" {
		return compile()
	}
	key := cache.NewKey(cubinFormat, nvidia.CompilerVersion(), options, source)
	if code := folder.Get(key); code != nil {
		return code, nil
	}
	code, err := compile()
	if err == nil && folder.Put(key, code) == nil { // a read-only cache only costs time
		folder.Trim()
	}
	return code, err
}
