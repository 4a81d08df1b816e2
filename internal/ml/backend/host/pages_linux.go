package host

import "golang.org/x/sys/unix"

// preferHugePages saves TLB misses on large activations. It is only advice.
func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
