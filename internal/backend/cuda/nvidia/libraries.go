//go:build cuda

// Package nvidia binds what cosmos uses of NVIDIA's driver, NVRTC, cuBLASLt and cuDNN. The driver
// is called through gorgonia.org/cu. All four are loaded at run time: see bind.c.
//
// Every error names the call that failed.
package nvidia

// cu asks the linker for -lcuda. The empty archive in lib answers it.

/*
#cgo LDFLAGS: -L${SRCDIR}/lib -Wl,--as-needed -ldl
#define _GNU_SOURCE
#include <cublasLt.h>
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <link.h>
#include "bind.h"

static const char *path_of(void *library) {
	struct link_map *map;
	return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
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
	l := open("driver", []string{"libcuda.so.1"}, append(namedFolders(), loaderPath), func(h unsafe.Pointer) *C.char { return C.bind_driver(h) })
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
	if l.Version = fmt.Sprintf("CUDA %d.%d", version/1000, version%1000/10); version < 12000 {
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

// Find loads one more library, for a caller that binds it. Its Path is empty if it is nowhere.
func Find(name, file string) Library {
	return open(name, []string{file}, libraryFolders(), func(unsafe.Pointer) *C.char { return nil })
}

func openNVRTC(files, folders []string) Library {
	l := open("NVRTC", files, folders, func(h unsafe.Pointer) *C.char { return C.bind_nvrtc(h) })
	if l.Err != nil {
		return l
	}
	l.Version = CompilerVersion()
	// NVRTC asks for this by name alone, and some of its wheels do not say where it is.
	_, _ = dlopen(filepath.Join(filepath.Dir(l.Path), "libnvrtc-builtins.so."+l.Version))
	return l
}

func openCuBLASLt(files, folders []string) Library {
	l := open("cuBLASLt", files, folders, func(h unsafe.Pointer) *C.char { return C.bind_cublaslt(h) })
	if l.Err == nil {
		l.Version = dotted(C.cublasLtGetVersion())
	}
	return l
}

func openCuDNN(newestCUDA int, folders []string) Library {
	l := open("cuDNN", []string{"libcudnn.so.9"}, folders, func(h unsafe.Pointer) *C.char { return C.bind_cudnn(h) })
	if l.Err != nil {
		return l
	}
	version := C.cudnnGetVersion()
	if l.Version = dotted(version); version < 91500 {
		l.Err = fmt.Errorf("%s is cuDNN %s, but cosmos needs 9.15 or later", l.Path, l.Version)
	} else if cuda := int(C.cudnnGetCudartVersion() / 1000); cuda > newestCUDA {
		l.Err = fmt.Errorf("%s is built for CUDA %d, but only CUDA %d can be used with this driver", l.Path, cuda, newestCUDA)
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

func dotted(version C.size_t) string {
	return fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)
}

// open loads the first of some files that it finds in the folders. One that is there but broken is an error.
func open(name string, files, folders []string, bind func(unsafe.Pointer) *C.char) Library {
	for _, folder := range folders {
		for _, file := range files {
			path := filepath.Join(folder, file)
			if _, err := os.Stat(path); folder != loaderPath && err != nil {
				continue
			}
			handle, err := dlopen(path)
			if err != nil && folder == loaderPath && strings.HasPrefix(err.Error(), file) {
				continue
			} else if err != nil {
				return Library{Name: name, Path: path, Err: fmt.Errorf("loading %s: %w", path, err)}
			}
			l := Library{Name: name, Path: C.GoString(C.path_of(handle))}
			if missing := bind(handle); missing != nil {
				l.Err = fmt.Errorf("%s has no function %s; it is too old", l.Path, C.GoString(missing))
			}
			return l
		}
	}
	places := slices.Clone(folders)
	places[slices.Index(places, loaderPath)] = "the loader's path"
	return Library{Name: name, Err: fmt.Errorf("%s is not in %s", strings.Join(files, " or "), strings.Join(places, ", "))}
}

func dlopen(path string) (unsafe.Pointer, error) {
	runtime.LockOSThread() // each thread has its own dlerror
	defer runtime.UnlockOSThread()
	handle := C.dlopen(cString(path), C.RTLD_LAZY|C.RTLD_LOCAL)
	if handle == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return handle, nil
}

// cString returns s for a call that does not keep it.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s + "\x00"))) }
