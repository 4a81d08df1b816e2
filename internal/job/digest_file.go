package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cosmos/internal/model/hub"
	"cosmos/internal/sys/cache"
)

const (
	// cachedFrom is the size from which a file's hash is kept. A smaller file is hashed in a few milliseconds.
	cachedFrom = 8 << 20
	// clockStep is the coarsest step of a file system's clock. A file that was written more recently than this
	// could be written again and keep its times.
	clockStep = 2 * time.Second
)

// hashFile returns the SHA-256 of a file in hex. A large file is read once for each of its versions.
// A large file in the hub's cache is named by its hash, and is read only if it changes after its first use.
func hashFile(ctx context.Context, file *os.File, reading func()) (string, error) {
	var info unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &info); err != nil {
		return "", fmt.Errorf("%s: %w", file.Name(), err)
	}
	root := hub.OwnCache()
	if info.Size < cachedFrom || root == "" {
		return readHash(ctx, file, info.Size)
	}
	path, _ := filepath.Abs(file.Name())
	hashes, key := cache.Folder{Path: filepath.Join(root, "hashes"), Limit: 4 << 20}, cache.NewKey("cosmos file hash 1", path)
	version := fmt.Sprintln(info.Ino, info.Size, info.Mtim, info.Ctim) // cp -p and rsync set Mtim, but nothing sets Ctim
	known := hashes.Get(key)
	if sum, ok := strings.CutPrefix(string(known), version); ok {
		return sum, nil
	}

	sum := blobHash(path)
	if sum == "" || known != nil {
		if time.Since(time.Unix(info.Ctim.Unix())) < clockStep {
			version = ""
		}
		reading()
		var err error
		if sum, err = readHash(ctx, file, info.Size); err != nil {
			return "", err
		}
	}
	_ = hashes.Put(key, []byte(version+sum)) // with a read-only cache, the file is read again next time
	hashes.Trim()
	return sum, nil
}

func readHash(ctx context.Context, file *os.File, size int64) (string, error) {
	const piece = 64 << 20
	h, buffer := sha256.New(), make([]byte, min(size+1, 1<<20))
	for at := int64(0); at < size; at += piece {
		if _, err := io.CopyBuffer(h, io.NewSectionReader(file, at, piece), buffer); err != nil || ctx.Err() != nil {
			return "", cmp.Or(err, ctx.Err())
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil)), nil
}

var blobLink = regexp.MustCompile(`(?:^|/)blobs/([0-9a-f]{64})$`)

// blobHash returns the hash that names a file of the hub's cache, or "". It follows one link only:
// huggingface_hub may link the blob on to a shared store, whose names are hashes of another kind.
func blobHash(path string) string {
	target, _ := os.Readlink(path)
	if m := blobLink.FindStringSubmatch(target); m != nil {
		return m[1]
	}
	return ""
}
