package cpu

// #include "kernels.h"
import "C"

import "golang.org/x/sys/cpu"

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA // every such processor has F16C too

func nativeKernelSets() []kernelSet {
	var sets []kernelSet
	avx512, avx2 := native{C.avx512_kernels()}, native{C.avx2_kernels()}
	best := allInt8Kernels()[0].int8Kernels
	narrow := best
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BF16 {
		sets = append(sets, kernelSet{"avx512-bf16", avx512, native{C.avx512_bf16_kernels()}, best})
	}
	if cpu.X86.HasAVX512F {
		sets = append(sets, kernelSet{"avx512", avx512, avx512, best})
		narrow = nativeInt8{C.avx2_int8_kernels()} // whoever picks AVX2 here wants to see it alone
	}
	if hasAVX2 {
		sets = append(sets, kernelSet{"avx2", avx2, avx2, narrow})
	}
	if cpu.X86.HasAVX512F {
		// Slow, but it lets processors without bf16 test the code for those that have it.
		sets = append(sets, kernelSet{"avx512-bf16-emulated", avx512, native{C.avx512_bf16_emulated_kernels()}, best})
	}
	return sets
}

func nativeInt8Kernels() (all []namedInt8) {
	wide := cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL
	if wide && cpu.X86.HasAVX512VNNI {
		all = append(all, namedInt8{"avx512-vnni", nativeInt8{C.avx512_vnni_kernels()}})
	}
	if hasAVX2 && cpu.X86.HasAVXVNNI {
		all = append(all, namedInt8{"avx-vnni", nativeInt8{C.avx_vnni_kernels()}})
	}
	if wide {
		all = append(all, namedInt8{"avx512", nativeInt8{C.avx512_int8_kernels()}})
	}
	if hasAVX2 {
		all = append(all, namedInt8{"avx2", nativeInt8{C.avx2_int8_kernels()}})
	}
	return all
}
