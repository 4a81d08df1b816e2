package atomicfile

import (
	"hash/crc32"
	"os"
	"strconv"
	"time"
)

// A published file is marked in the last six digits of its modification time, which any later write changes.
// The mark needs no database, and goes with the file when that is renamed.

func markOf(size int64) time.Duration {
	return 1 + time.Duration(crc32.ChecksumIEEE(strconv.AppendInt(nil, size, 10)))%(time.Millisecond-1)
}

func mark(path string) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		_ = os.Chtimes(path, time.Time{}, info.ModTime().Truncate(time.Millisecond).Add(markOf(info.Size()))) // without it, the file counts as changed
	}
}

// Unchanged reports whether this package published a file, and nothing has written to it since. It errs
// towards false: for a plain copy, and on a file system whose times are coarser than a nanosecond.
func Unchanged(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Duration(info.ModTime().Nanosecond())%time.Millisecond == markOf(info.Size())
}
