// Package atomicfile publishes files and folders whole or not at all: whatever stops
// the program, nothing partial stands under a final name.
package atomicfile

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cosmos/internal/sys/usage"
)

// Write publishes at path what write writes, replacing any file there. It makes
// the missing parent folders, but only once write has succeeded.
func Write(path string, write func(io.Writer) error) error { return publish(path, Overwrite, write) }

// Save is [Write] for a file that users see, and may have changed: its policy is [Replace].
func Save(path string, write func(io.Writer) error) error { return publish(path, Replace, write) }

func publish(path string, policy Policy, write func(io.Writer) error) error {
	draft, err := NewFile(path, policy)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := draft.Write(write); err != nil {
		return err
	}
	_, err = draft.Publish()
	return err
}

// Check returns a usage error if a file could not be published at path. It leaves
// nothing behind.
func Check(path string) error {
	draft, err := NewFile(path, Replace)
	if err != nil {
		return err
	}
	draft.Discard()
	return nil
}

// Write makes the draft a file of what write writes.
func (d *Draft) Write(write func(io.Writer) error) error { return d.write(d.Path(), write) }

func (d *Draft) write(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return d.Explain(err)
	}
	defer f.Close()
	buffer := bufio.NewWriterSize(f, 1<<16)
	if err := write(buffer); err != nil {
		return d.Explain(err)
	}
	if err := buffer.Flush(); err != nil {
		return d.Explain(err)
	}
	return d.Explain(f.Close())
}

// Explain rewords an error about one of the draft's hidden files so that it names the
// path that the user gave. It returns other errors as they are.
func (d *Draft) Explain(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(e.Path, d.scratch) {
		return &fs.PathError{Op: "writing", Path: d.name, Err: e.Err}
	}
	return err
}

// refuse explains why nothing can be made for path in folder.
func refuse(path, folder string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case 0:
		return usage.Errorf("cannot write %s: %w; choose another path", path, err)
	case syscall.ENAMETOOLONG:
		return usage.Errorf("cannot write %s: the name is too long; choose a shorter one", path)
	case syscall.ENOSPC, syscall.EDQUOT:
		return usage.Errorf("cannot write %s: %w; free some space or choose another disk", path, errno)
	}
	return usage.Errorf("cannot write %s: the folder %s takes no new files (%w); choose another folder",
		path, filepath.Clean(folder), errno)
}
