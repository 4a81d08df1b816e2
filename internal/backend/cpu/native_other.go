//go:build !cgo || !amd64

package cpu

func nativeKernelSets() []kernelSet { return nil }
