package mapped

// #include "watch.h"
import "C"

import (
	"sync"
	"unsafe"
)

// A watch is a mapping that the handler of SIGBUS knows.
type watch struct{ c *C.watch }

var installHandler = sync.OnceFunc(func() { C.watch_install() })

func startWatch(data []byte) watch {
	installHandler()
	return watch{C.watch_start(unsafe.Pointer(&data[0]), C.size_t(len(data)))}
}

func (w watch) faulted() bool { return bool(C.watch_faulted(w.c)) }
func (w watch) stop()         { C.watch_stop(w.c) }
