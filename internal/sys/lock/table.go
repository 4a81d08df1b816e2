package lock

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A Table has a lock for every name, each a byte of one empty file. Its locks keep out
// other processes only. A process may open it only once, since closing the file frees all that it holds.
type Table struct{ file *os.File }

// fcntl is replaced by tests, to play a file system without locks.
var fcntl = unix.FcntlFlock

// OpenTable opens the table at path, or creates it.
func OpenTable(path string) (*Table, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	return &Table{file}, nil
}

// Try locks a name, or returns [ErrHeld].
func (t *Table) Try(ctx context.Context, name string) (unlock func(), err error) {
	sum := sha256.Sum256([]byte(name))
	set := func(kind int16) error {
		return fcntl(t.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1})
	}
	switch err := set(unix.F_WRLCK); {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EACCES):
		return nil, ErrHeld
	case unsupported(err):
		return tryMarker(ctx, fmt.Sprintf("%s.%x.soft", t.file.Name(), sum[:8]))
	case err != nil:
		return nil, fmt.Errorf("locking %s: %w", t.file.Name(), err)
	}
	return func() { _ = set(unix.F_UNLCK) }, nil
}

// Close frees the table.
func (t *Table) Close() { t.file.Close() }
