package job

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"cosmos/internal/model/weights"
	"cosmos/internal/pipeline"
	"cosmos/internal/sys/cache"
)

// stampWeights returns a text that changes whenever a checkpoint's files are written, and does not read them.
// Saved state of format 1 depends on this exact text.
func stampWeights(path string, src weights.Source) string {
	if _, err := os.Stat(path); err == nil || src == nil {
		return stampFiles(path)
	}
	h := sha256.New() // weights that are in no file are small
	for _, name := range src.Names() {
		t, _ := src.Tensor(name)
		h.Write(t.Data)
	}
	return fmt.Sprintf("%x\n", h.Sum(nil))
}

// stampFiles covers a file, all in a folder, or all beside an index of shards.
func stampFiles(path string) string {
	if strings.HasSuffix(path, ".json") {
		path = filepath.Dir(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return stampFile(path)
	}
	var stamp strings.Builder
	for _, entry := range entries {
		if !entry.IsDir() {
			fmt.Fprintf(&stamp, "%q %s", entry.Name(), stampFile(filepath.Join(path, entry.Name())))
		}
	}
	return stamp.String()
}

// hubBlob matches a file in the hub's cache, which is named after its content and so is the same on every machine.
var hubBlob = regexp.MustCompile(`/blobs/([0-9a-f]{40}|[0-9a-f]{64})$`)

func stampFile(path string) string {
	var info unix.Stat_t
	target, err := filepath.EvalSymlinks(path)
	if err != nil || unix.Stat(target, &info) != nil {
		return path + "\n"
	}
	if blob := hubBlob.FindString(target); blob != "" {
		return blob + "\n"
	}
	return fmt.Sprintln(filepath.Base(target), info.Size, info.Mtim, info.Ctim) // cp -p and rsync set Mtim, but nothing sets Ctim
}

// threadCount is the part of a device's name that changes no result.
var threadCount = regexp.MustCompile(`threads: \d+`)

// key returns the key of a result that a version of cosmos computed here.
func (e Environment) key(version string, parts ...any) cache.Key {
	name := e.Device.Name()
	if p, ok := e.Device.(pipeline.Placement); ok && p.Second != nil && p.Second.Name() == p.Device.Name() {
		p.Second = nil // two cards of one kind give the bits of one
		name = p.Name()
	}
	return cache.NewKey(append(parts, version, threadCount.ReplaceAllString(name, ""), e.Precision.String())...)
}
