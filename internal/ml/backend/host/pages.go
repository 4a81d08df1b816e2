package host

import "unsafe"

// Workspace returns memory from Go's heap for a kernel to work in, of at least the given size.
// A large one lies on huge pages where the system has them: being physically contiguous,
// it spreads evenly over the sets of the L2 cache.
func Workspace(bytes int) []byte {
	const large = 128 << 10
	unit := 64 // a cache line
	if bytes >= large {
		unit = 2 << 20
	}
	size := (bytes + unit - 1) / unit * unit
	data := make([]byte, size+unit)
	data = data[-uintptr(unsafe.Pointer(&data[0]))%uintptr(unit):][:size]
	if bytes >= large {
		preferHugePages(data)
	}
	return data
}
