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
		PreferHugePages(data)
	}
	return data
}

// PreferHugePages is for memory of Go's heap that is yet to be filled. Faulting in small pages takes several times as long as filling them.
func PreferHugePages(data []byte) {
	const page = 2 << 20 // the heap is mapped in whole ones
	if len(data) >= page/2 {
		before := int(uintptr(unsafe.Pointer(&data[0])) % page)
		adviseHugePages(uintptr(unsafe.Pointer(&data[0]))-uintptr(before), (before+len(data)+page-1)/page*page)
	}
}
