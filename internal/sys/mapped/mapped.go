// Package mapped maps files into memory, and survives their being overwritten.
//
// cp and torch.save begin by cutting a file to nothing, and reading a page past a file's
// end raises SIGBUS. The whole mapping then becomes zeros, and the reader goes on.
// So a result must pass [File.Check] before it is used.
//
// With cgo, a signal handler does this on every thread, C's included. Without it,
// each goroutine that reads a mapping must call [Guard].
package mapped

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A File is all of a file, mapped read-only.
type File struct {
	Data []byte

	file    *os.File
	opened  fs.FileInfo
	watch   watch
	faulted atomic.Bool // as Guard or Copy saw it
}

// files has each open File as a key.
var files sync.Map

// Open maps a regular file that is not empty.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if f.opened, err = file.Stat(); err == nil {
		f.Data, err = unix.Mmap(int(file.Fd()), 0, int(f.opened.Size()), unix.PROT_READ, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map %s into memory: %w", path, err), file.Close())
	}
	f.watch = startWatch(f.Data)
	files.Store(f, nil)
	return f, nil
}

// Opened returns the file that was mapped, even if another has taken its name since.
func (f *File) Opened() *os.File { return f.file }

// Check returns an error if what has been read from Data may not be what the file held when it was opened.
// A file that was removed, or replaced by renaming another, is still whole.
func (f *File) Check() error {
	now, err := f.file.Stat()
	switch {
	case err == nil && (now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime())):
		return fmt.Errorf("%s was overwritten while in use; run again once it is complete. "+
			"To replace a file during a run, write it under another name and mv it into place", f.file.Name())
	case err != nil || f.Faulted():
		return fmt.Errorf("%s became unreadable while in use; check that its disk is sound and that nothing writes to it", f.file.Name())
	}
	return nil
}

// Faulted reports whether a read of Data failed, and so found zeros. It is all of Check that a file needs if nothing writes it in place.
func (f *File) Faulted() bool { return f.faulted.Load() || f.watch.faulted() }

// Close unmaps the file.
func (f *File) Close() error {
	files.Delete(f)
	f.watch.stop()
	return errors.Join(unix.Munmap(f.Data), f.file.Close())
}

// find returns the file that some memory is a part of, if any, and the offset at which it starts.
func find(part []byte) (*File, int) {
	for key := range files.Range {
		f := key.(*File)
		if from := uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(&f.Data[0])); from < uintptr(len(f.Data)) {
			return f, int(from)
		}
	}
	return nil, 0
}

// Evict takes a part of a mapped file out of the process's resident memory. It stays readable, and stays
// in the page cache while there is room. Memory that is not a file's is left alone.
func Evict(part []byte) {
	if f, from := find(part); f != nil {
		_ = unix.Madvise(f.Data[from-from%os.Getpagesize():from+len(part)], unix.MADV_DONTNEED) // it is only advice
	}
}

// Copy is copy for a source that is read only once. A part of a mapped file is read from the
// file itself, since mapping and unmapping its pages can take longer than copying them.
func Copy(dst, src []byte) {
	if f, from := find(src); f == nil {
		copy(dst, src)
	} else if _, err := f.file.ReadAt(dst[:min(len(dst), len(src))], int64(from)); err != nil {
		f.faulted.Store(true)
	}
}

// Guard turns this goroutine's fault in a mapped file into that file's error, which it stores
// unless err is nil. Other panics go on. Use it as
//
//	defer mapped.Guard(&err)()
func Guard(err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		cause := recover()
		if cause == nil {
			return
		}
		f := faultedFile(cause)
		if f == nil {
			panic(cause)
		}
		f.faulted.Store(true)
		// With zeros in its place, the readers that remain end without a fault each. If that fails, they have their guards.
		_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&f.Data[0]), uintptr(len(f.Data)), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)
		if err != nil {
			*err = f.Check()
		}
	}
}

// faultedFile returns the file whose reading caused a panic, or nil.
func faultedFile(cause any) *File {
	fault, ok := cause.(interface{ Addr() uintptr })
	if !ok {
		return nil
	}
	for key := range files.Range {
		f := key.(*File)
		if fault.Addr()-uintptr(unsafe.Pointer(&f.Data[0])) < uintptr(len(f.Data)) {
			return f
		}
	}
	return nil
}
