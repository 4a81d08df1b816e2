// Package cores says how many threads may compute at once.
package cores

import "runtime"

// Allowed is what the affinity mask and the cgroup's quota allow. It is read at the start, before the CPU device raises GOMAXPROCS past it.
var Allowed = runtime.GOMAXPROCS(0)
