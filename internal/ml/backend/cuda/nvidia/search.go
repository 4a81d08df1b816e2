//go:build cuda

package nvidia

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>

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
	"unsafe"
)

// A search looks for one library, under any of several names.
type search struct {
	name           string
	files, folders []string
	// vet, if set, may turn a copy down before any of its functions is called. The search then goes on.
	vet func(path string) error
	// bind, if set, makes the functions callable, and returns the name of one that is missing.
	bind func(handle unsafe.Pointer) *C.char
}

// open loads the first copy that will do. One that is there but broken is an error.
func (s search) open() Library {
	var refused *Library
	for _, folder := range s.folders {
		for _, file := range s.files {
			path := filepath.Join(folder, file)
			if _, err := os.Stat(path); folder != loaderPath && err != nil {
				continue
			}
			handle, err := dlopen(path)
			if err != nil && folder == loaderPath && strings.HasPrefix(err.Error(), file) {
				continue
			} else if err != nil {
				return Library{Name: s.name, Path: path, Err: fmt.Errorf("loading %s: %w", path, err)}
			}

			l := Library{Name: s.name, Path: C.GoString(C.path_of(handle))}
			if s.vet != nil {
				l.Err = s.vet(l.Path)
			}
			if l.Err != nil {
				C.dlclose(handle)
				if refused == nil {
					refused = &l
				}
				continue
			}
			if s.bind != nil {
				if missing := s.bind(handle); missing != nil {
					l.Err = fmt.Errorf("%s has no function %s; it is too old", l.Path, C.GoString(missing))
				}
			}
			return l
		}
	}
	if refused != nil {
		return *refused
	}
	places := slices.Clone(s.folders)
	places[slices.Index(places, loaderPath)] = "the loader's path"
	return Library{Name: s.name, Err: fmt.Errorf("%s is not in %s", strings.Join(s.files, " or "), strings.Join(places, ", "))}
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
