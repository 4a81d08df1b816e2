package hub

import (
	"fmt"
	"os"
	"path/filepath"
)

// setAside moves what stands at path, if that is a file and no link, to a new folder in the repository's replaced/.
// The hub's file is about to take its place. It may be damaged, but it may as well be the user's own edit.
func (d *download) setAside(path string, f file) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() == f.size {
		return nil //nolint:nilerr // there is nothing to lose
	}
	all := filepath.Join(d.cache.root, d.cache.folder, "replaced")
	if err := os.MkdirAll(all, 0o777); err != nil {
		return err
	}
	folder, err := os.MkdirTemp(all, "")
	if err != nil {
		return err
	}
	kept := filepath.Join(folder, filepath.Base(f.name))
	if err := os.Rename(path, kept); os.IsNotExist(err) { // another process was first
		return os.Remove(folder)
	} else if err != nil {
		return err
	}
	d.remote.progress.Note(fmt.Sprintf("the cache's %q is not the hub's, and is kept as %s", f.name, kept))
	return nil
}
