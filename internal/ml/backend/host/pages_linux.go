package host

import "golang.org/x/sys/unix"

func adviseHugePages(start uintptr, bytes int) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, uintptr(bytes), unix.MADV_HUGEPAGE) // it is only advice
}
