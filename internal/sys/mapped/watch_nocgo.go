//go:build !cgo

package mapped

// Without cgo there is no signal handler of our own, and only [Guard] sees faults.
type watch struct{}

func startWatch([]byte) watch { return watch{} }
func (watch) faulted() bool   { return false }
func (watch) stop()           {}
