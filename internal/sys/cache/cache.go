// Package cache keeps results that can be made again in a folder of bounded size.
// Any number of processes may share it, and whatever is wrong with an entry is a miss.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// A Key names some data by all that went into it.
type Key [sha256.Size]byte

// NewKey returns the key of some plain values.
func NewKey(parts ...any) Key { return sha256.Sum256(fmt.Appendf(nil, "%#v", parts)) }

// Seal returns data followed by a checksum that ties it to the key.
func (k Key) Seal(data []byte) []byte { return slices.Concat(data, k.Sum(data)) }

// Unseal returns the data that Seal was given, or nil if it is damaged or another key's.
func (k Key) Unseal(sealed []byte) []byte {
	n := len(sealed) - sha256.Size
	if n < 0 || !bytes.Equal(sealed[n:], k.Sum(sealed[:n])) {
		return nil
	}
	return sealed[:n]
}

// Sum returns the checksum that Seal puts after some parts.
func (k Key) Sum(parts ...[]byte) []byte {
	h := sha256.New()
	h.Write(k[:])
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// A Folder holds a file for each entry.
type Folder struct {
	Path  string
	Limit int64 // in bytes
}

// maxEntries keeps a folder of small entries quick to list.
const maxEntries = 10_000

// ours matches entries and their drafts, which are all that Trim may remove.
var ours = regexp.MustCompile(`^[0-9a-f]{64}(\.\d+)?$`)

func (f Folder) file(k Key) string { return filepath.Join(f.Path, hex.EncodeToString(k[:])) }

// Get returns an entry, or nil.
func (f Folder) Get(k Key) []byte {
	sealed, err := os.ReadFile(f.Use(k))
	if err != nil {
		return nil
	}
	return k.Unseal(sealed)
}

// Use returns the path that an entry has if it is there, and counts the entry as used.
func (f Folder) Use(k Key) string {
	_ = os.Chtimes(f.file(k), time.Time{}, time.Now()) // a read-only cache still serves
	return f.file(k)
}

// Put stores some parts as one entry. It does not wait for the disk: an entry that a crash spoils fails its checksum.
func (f Folder) Put(k Key, parts ...[]byte) error {
	return f.Write(k, func(w io.Writer) error {
		for _, part := range parts {
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
		_, err := w.Write(k.Sum(parts...))
		return err
	})
}

// Write stores an entry that is too large for memory. The caller seals it, and reads it through Use.
func (f Folder) Write(k Key, write func(io.Writer) error) error { return f.write(k, write, os.Rename) }

var link = os.Link // unless a test replaces it

// WriteNew is Write, but keeps an entry that is already there.
// On a network disk, replacing a file pulls it from under the machines that have it mapped.
func (f Folder) WriteNew(k Key, write func(io.Writer) error) error {
	return f.write(k, write, func(draft, entry string) error {
		_ = link(draft, entry)
		if _, err := os.Stat(entry); err != nil { // the disk has no hard links
			return os.Rename(draft, entry)
		}
		return os.Remove(draft)
	})
}

func (f Folder) write(k Key, write func(io.Writer) error, publish func(draft, entry string) error) error {
	if err := os.MkdirAll(f.Path, 0o777); err != nil {
		return err
	}
	draft, err := os.CreateTemp(f.Path, filepath.Base(f.file(k))+".*")
	if err != nil {
		return err
	}
	if err = errors.Join(write(draft), draft.Close()); err == nil {
		err = publish(draft.Name(), f.file(k))
	}
	if err != nil {
		os.Remove(draft.Name())
	}
	return err
}

// Remove forgets an entry, if it is there.
func (f Folder) Remove(k Key) { os.Remove(f.file(k)) }

// Trim removes the entries that were used longest ago, until the rest are within the limits.
func (f Folder) Trim() {
	entries, _ := os.ReadDir(f.Path)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && ours.MatchString(entry.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for i, file := range files {
		size += file.Size()
		if size > f.Limit || i >= maxEntries {
			os.Remove(filepath.Join(f.Path, file.Name()))
		}
	}
}
