package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Locks keep two processes from making one output at once. Each output has a byte of one empty file,
// and the system frees it when its holder dies. Where the file system has no locks, every output is free.
type Locks struct{ file *os.File }

// Locks opens the locks. A process may do so only once, since closing the file frees all that it holds.
func (l Ledger) Locks() (Locks, error) {
	if err := os.MkdirAll(l.path(""), 0o777); err != nil {
		return Locks{}, err
	}
	file, err := os.OpenFile(l.path("locks"), os.O_RDWR|os.O_CREATE, 0o666)
	return Locks{file}, err
}

// Take locks an output, unless another process has it.
func (l Locks) Take(output string) bool {
	err := l.set(output, unix.F_WRLCK)
	return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES)
}

// Free unlocks an output.
func (l Locks) Free(output string) { _ = l.set(output, unix.F_UNLCK) }

func (l Locks) set(output string, kind int16) error {
	if l.file == nil {
		return nil
	}
	sum := sha256.Sum256([]byte(output))
	return unix.FcntlFlock(l.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1})
}

// Close frees all the locks.
func (l Locks) Close() { _ = l.file.Close() }
