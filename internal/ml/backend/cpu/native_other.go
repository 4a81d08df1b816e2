//go:build !cgo || !(amd64 || arm64)

package cpu

func nativeKernelSets() []kernelSet { return nil }

func nativeInt8Kernels() []namedInt8 { return nil }
