package cpu

// #include "kernels.h"
import "C"

// Every arm64 processor has NEON.
func nativeKernelSets() []kernelSet {
	neon := native{C.neon_kernels()}
	return []kernelSet{{"neon", neon, neon, nil}}
}
