//go:build cuda

package nvidia

/*
#include <cuda.h>
#include <nvrtc.h>

// launch takes the place of gorgonia's Launch, which stores pointers in memory that is fresh from malloc.
// Go's collector follows what such a store overwrites, and ends the process if that is a stale address of its own.
static CUresult launch(CUfunction function, unsigned blocks, unsigned threads, CUstream stream, uint64_t *words, int count) {
	void *arguments[count];
	for (int i = 0; i < count; i++) arguments[i] = &words[i];
	return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
}
*/
import "C"

import (
	"fmt"
	"strings"
	"unsafe"

	"cosmos/internal/sys/usage"
)

// CompilerVersion returns NVRTC's, which must have been loaded.
func CompilerVersion() string {
	var major, minor C.int
	C.nvrtcVersion(&major, &minor)
	return fmt.Sprintf("%d.%d", major, minor)
}

// Compile returns a cubin. Unlike PTX, that loads in a driver that is older than the compiler.
func Compile(name, source string, options []string) ([]byte, error) {
	var program C.nvrtcProgram
	if status := C.nvrtcCreateProgram(&program, cString(source), cString(name), 0, nil, nil); status != C.NVRTC_SUCCESS {
		return nil, nvrtcError("nvrtcCreateProgram", status)
	}
	defer C.nvrtcDestroyProgram(&program)
	words := make([]*C.char, len(options))
	for i, option := range options {
		words[i] = C.CString(option)
		defer C.free(unsafe.Pointer(words[i]))
	}

	var size C.size_t
	if status := C.nvrtcCompileProgram(program, C.int(len(words)), unsafe.SliceData(words)); status != C.NVRTC_SUCCESS {
		C.nvrtcGetProgramLogSize(program, &size)
		log := make([]C.char, size+1)
		C.nvrtcGetProgramLog(program, &log[0])
		err := fmt.Errorf("%w: %s", nvrtcError("nvrtcCompileProgram", status), strings.TrimSpace(C.GoString(&log[0])))
		if status == C.NVRTC_ERROR_INVALID_OPTION {
			return nil, usage.Errorf("NVRTC %s is too old for this GPU (%w); run `%s` in cosmos's folder, or name a newer one's folder in COSMOS_CUDA_LIBS",
				CompilerVersion(), err, InstallCommand)
		}
		return nil, err
	}
	if err := nvrtcError("nvrtcGetCUBINSize", C.nvrtcGetCUBINSize(program, &size)); err != nil {
		return nil, err
	}
	cubin := make([]byte, size)
	return cubin, nvrtcError("nvrtcGetCUBIN", C.nvrtcGetCUBIN(program, (*C.char)(unsafe.Pointer(unsafe.SliceData(cubin)))))
}

func nvrtcError(call string, status C.nvrtcResult) error {
	if status == C.NVRTC_SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.nvrtcGetErrorString(status)))
}

// A Module is a cubin on the GPU.
type Module struct {
	module    C.CUmodule
	stream    C.CUstream
	functions map[string]Function
}

// A Function is one of a module's kernels.
type Function struct {
	name     string
	function C.CUfunction
	stream   C.CUstream
}

// Load puts a cubin on the GPU.
func (c *Context) Load(cubin []byte) (*Module, error) {
	var module C.CUmodule
	image := C.CBytes(cubin) // the driver may load a kernel only when it is first used
	c.onClose(func() error { C.free(image); return nil })
	if err := driverError("cuModuleLoadData", C.cuModuleLoadData(&module, image)); err != nil {
		return nil, err
	}
	c.onClose(func() error { return driverError("cuModuleUnload", C.cuModuleUnload(module)) })
	return &Module{module, C.CUstream(c.Stream()), map[string]Function{}}, nil
}

// Function finds a kernel.
func (m *Module) Function(name string) (Function, error) {
	if _, ok := m.functions[name]; !ok {
		var function C.CUfunction
		if err := driverError("cuModuleGetFunction of "+name, C.cuModuleGetFunction(&function, m.module, cString(name))); err != nil {
			return Function{}, err
		}
		m.functions[name] = Function{name, function, m.stream}
	}
	return m.functions[name], nil
}

// Launch queues the kernel on a grid of one dimension. Each of its parameters takes 8 bytes.
func (f Function) Launch(blocks, threads int, args []uint64) error {
	if status := C.launch(f.function, C.uint(blocks), C.uint(threads), f.stream, (*C.uint64_t)(&args[0]), C.int(len(args))); status != 0 {
		return driverError("cuLaunchKernel of "+f.name, status)
	}
	return nil
}
