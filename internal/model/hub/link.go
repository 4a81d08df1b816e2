package hub

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Tests replace these to play file systems that lack them.
var (
	symlink  = renameio.Symlink
	hardLink = os.Link
)

// findContent returns a file anywhere in the cache that holds f's content, or "". It looks
// among the blobs of every repository, and in the store that huggingface_hub shares among them.
func (c cache) findContent(f file) string {
	candidates := []string{c.blob(f)}
	if layout, _ := os.ReadFile(filepath.Join(c.root, "blobs", ".huggingface-shared-blobs")); string(layout) == "1\n" && isChecksum(f.xetHash) {
		candidates = append(candidates, filepath.Join(c.root, "blobs", f.xetHash[:2], f.xetHash))
	}
	entries, _ := os.ReadDir(c.root) // a cache that cannot be listed has nothing to share
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "models--") {
			candidates = append(candidates, cache{c.root, entry.Name()}.blob(f))
		}
	}
	for _, path := range candidates {
		if sizeOf(path) == f.size && readable(path) {
			return path
		}
	}
	return ""
}

// place puts f in the snapshot, and returns its path there. The file content holds its bytes.
func (d *download) place(f file, content string) (string, error) {
	path, blob := filepath.Join(d.cache.snapshot(d.commit), f.name), d.cache.blob(f)
	if err := errors.Join(d.setAside(path, f), d.setAside(blob, f)); err != nil {
		return "", err
	}
	if sizeOf(blob) != f.size {
		if err := duplicate(content, blob); err != nil {
			return "", err
		}
	}
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	if symlink(target, path) == nil || hardLink(blob, path) == nil || sizeOf(path) == f.size {
		return path, nil
	}
	return path, os.Rename(blob, path) // as huggingface_hub does where there are no links
}

// duplicate gives to the content of from. A hard link takes no room, and unlike a
// symbolic one it outlives the removal of the other repository.
func duplicate(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	_ = os.Remove(to) // a link to a blob of the wrong size, if there is one
	if hardLink(from, to) == nil {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	pending, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // it does nothing after a success
	if _, err := io.Copy(pending, source); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
