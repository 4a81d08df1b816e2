// Package panics turns a bug that one input meets into an error, so that the other jobs go on.
package panics

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// Catch must be deferred. It ends a panic, and sets *err to an error that says where it began.
func Catch(err *error) {
	value := recover()
	if value == nil {
		return
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	*err = fmt.Errorf("a bug in cosmos, in %s at %s:%d: %v", frame.Function, filepath.Base(frame.File), frame.Line, value)
}
