package cpu

// #include "kernels.h"
import "C"

import "golang.org/x/sys/cpu"

// Every arm64 processor has NEON.
func nativeKernelSets() []kernelSet {
	neon := native{C.neon_kernels()}
	return []kernelSet{{"neon", neon, neon, nativeInt8Kernels()[0].int8Kernels}}
}

func nativeInt8Kernels() (all []namedInt8) {
	if cpu.ARM64.HasASIMDDP {
		all = append(all, namedInt8{"neon-dot", nativeInt8{C.neon_dot_kernels()}})
	}
	return append(all, namedInt8{"neon", nativeInt8{C.neon_int8_kernels()}})
}
