package cpu

// #include "kernels.h"
import "C"

import "golang.org/x/sys/cpu"

func nativeKernelSets() []kernelSet {
	var sets []kernelSet
	avx512, avx2 := native{C.avx512_kernels()}, native{C.avx2_kernels()}
	pairs := newNativeInt8(C.avx2_int8_kernels())
	bytes := pairs
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512VNNI {
		bytes = newNativeInt8(C.avx512_vnni_int8_kernels())
	}
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BF16 {
		sets = append(sets, kernelSet{"avx512-bf16", avx512, native{C.avx512_bf16_kernels()}, bytes})
	}
	if cpu.X86.HasAVX512F {
		sets = append(sets, kernelSet{"avx512", avx512, avx512, bytes})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA { // every such processor has F16C too
		sets = append(sets, kernelSet{"avx2", avx2, avx2, pairs})
	}
	if cpu.X86.HasAVX512F {
		// Slow, but it lets processors without bf16 test the code for those that have it.
		sets = append(sets, kernelSet{"avx512-bf16-emulated", avx512, native{C.avx512_bf16_emulated_kernels()}, nil})
	}
	return sets
}
