//go:build cuda

// Package nvidia binds what cosmos uses of NVIDIA's driver, NVRTC, cuBLASLt and cuDNN. The driver
// is called through gorgonia.org/cu. All four are loaded at run time: see bind.c. The headers that
// the C code includes are not NVIDIA's, but the declarations in the folder include.
//
// Every error names the call that failed.
package nvidia

// cu asks the linker for -lcuda. The empty archive in lib answers it.

/*
#cgo LDFLAGS: -L${SRCDIR}/lib -Wl,--as-needed -ldl
#include <cublasLt.h>
#include <cudnn_graph.h>
#include "bind.h"
*/
import "C"

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"cosmos/internal/ml/backend"
)

// Absent is the error of a machine with no driver, or with no GPU that the process may use.
type Absent struct{ Reason error }

func (a Absent) Error() string { return a.Reason.Error() }

// A Library is one of NVIDIA's, or the reason why it cannot be used.
type Library struct {
	Name, Path, Version string
	Err                 error
}

// Driver loads and starts the driver, once.
var Driver = sync.OnceValue(func() Library {
	l := search{name: "driver", files: []string{"libcuda.so.1"}, folders: append(namedFolders(), loaderPath),
		bind: func(h unsafe.Pointer) *C.char { return C.bind_driver(h) }}.open()
	if l.Err != nil {
		if l.Path == "" {
			l.Err = Absent{l.Err}
		}
		return l
	}
	if status := C.start_driver(); status != C.CUDA_SUCCESS {
		l.Err = driverError("cuInit", status)
		if status == C.CUDA_ERROR_NO_DEVICE || status == C.CUDA_ERROR_STUB_LIBRARY {
			l.Err = Absent{l.Err}
		}
		return l
	}
	version := cu.Version()
	l.Version = fmt.Sprintf("CUDA %d.%d", version/1000, version%1000/10)
	if version < 12000 {
		l.Err = fmt.Errorf("the driver supports %s, but cosmos needs CUDA 12; upgrade it", l.Version)
	}
	return l
})

// Libraries loads NVRTC, cuBLASLt and cuDNN, once, and in that order because cuDNN uses the others.
var Libraries = sync.OnceValue(func() []Library {
	majors := []int{13, 12}
	if Driver().Err == nil && cu.Version() < 13000 {
		majors = majors[1:]
	}
	versions := func(name string) (files []string) {
		for _, major := range majors {
			files = append(files, fmt.Sprintf("lib%s.so.%d", name, major))
		}
		return files
	}
	folders := libraryFolders()
	return []Library{openNVRTC(versions("nvrtc"), folders), openCuBLASLt(versions("cublasLt"), folders), openCuDNN(majors[0], folders)}
})

// InstallCommand is what installs the [Libraries], when it is run in cosmos's folder.
const InstallCommand = "make gpu-libs"

// Find loads one more library, for a caller that binds it. Its Path is empty if it is nowhere.
func Find(name, file string) Library {
	return search{name: name, files: []string{file}, folders: libraryFolders()}.open()
}

func openNVRTC(files, folders []string) Library {
	l := search{name: "NVRTC", files: files, folders: folders, bind: func(h unsafe.Pointer) *C.char { return C.bind_nvrtc(h) }}.open()
	if l.Err != nil {
		return l
	}
	l.Version = CompilerVersion()
	// NVRTC asks for this by name alone, and some of its wheels do not say where it is.
	_, _ = dlopen(filepath.Join(filepath.Dir(l.Path), "libnvrtc-builtins.so."+l.Version))
	return l
}

func openCuBLASLt(files, folders []string) Library {
	l := search{name: "cuBLASLt", files: files, folders: folders, bind: func(h unsafe.Pointer) *C.char { return C.bind_cublaslt(h) }}.open()
	if l.Err == nil {
		l.Version = dotted(int(C.cublasLtGetVersion()))
	}
	return l
}

func openCuDNN(newestCUDA int, folders []string) Library {
	l := search{name: "cuDNN", files: []string{"libcudnn.so.9"}, folders: folders,
		vet:  func(path string) error { return labelledRelease(path).check(path, newestCUDA) },
		bind: func(h unsafe.Pointer) *C.char { return C.bind_cudnn(h) }}.open()
	if l.Err == nil {
		r := release{int(C.cudnnGetVersion()), int(C.cudnnGetCudartVersion() / 1000)}
		l.Version, l.Err = dotted(r.version), r.check(l.Path, newestCUDA)
	}
	return l
}

// driverError is for the calls that cu does not wrap.
func driverError(call string, status C.CUresult) error {
	if status == C.CUDA_SUCCESS {
		return nil
	}
	var text *C.char
	C.cuGetErrorString(status, &text)
	return fmt.Errorf("%s: %s (error %d)", call, C.GoString(text), status)
}

// libraryError is for a status of cuBLASLt's or cuDNN's, which have several for an allocation that failed.
func libraryError(call, status string) error {
	if strings.Contains(status, "ALLOC") {
		return fmt.Errorf("%s: %s: %w", call, status, backend.ErrOutOfMemory)
	}
	return fmt.Errorf("%s: %s", call, status)
}

// cString returns s for a call that does not keep it.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s + "\x00"))) }
