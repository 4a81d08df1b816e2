package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cosmos/internal/sys/paths"
	"cosmos/internal/sys/usage"
)

// A Policy says what publishing does when the name is taken.
type Policy int

const (
	// Replace replaces the file there, or the one that a link there points to. Unless that
	// is [Unchanged] or has another name too, it first goes to the archive beside it.
	Replace Policy = iota
	// Overwrite is Replace with no archive, for files that only cosmos uses.
	Overwrite
	// Number takes the first free name of a.png, a-2.png, a-3.png and so on.
	Number
)

// A Draft is a file or folder in the making. It lies in a hidden folder inside the
// nearest existing parent of its final name, so that one rename publishes it.
type Draft struct {
	name    string // as the user gave it
	target  string // the name with no final slash, or where a link of that name leads
	scratch string
	release func() // stops the heartbeat of scratch
	policy  Policy
	folder  bool
}

// NewFile starts a file for path, for the caller to create at [Draft.Path]. Its errors are usage errors.
func NewFile(path string, policy Policy) (*Draft, error) {
	d := &Draft{name: path, target: path, policy: policy}
	info, err := os.Stat(path)
	switch exists := err == nil && policy != Number; {
	case strings.HasSuffix(path, "/"), exists && info.IsDir():
		return nil, usage.Errorf("cannot write %s: it is a folder; give the name of a file", path)
	case exists && !info.Mode().IsRegular():
		return nil, usage.Errorf("cannot write %s: it is a device, pipe or socket; give the name of a file", path)
	case exists:
		d.target = paths.Real(path)
	}
	return d.open()
}

// newFolder starts an empty folder for target. A folder replaces nothing: under
// [Replace], publishing fails if the name is taken.
func newFolder(path, target string, policy Policy) (*Draft, error) {
	d := &Draft{name: path, target: strings.TrimRight(target, "/"), policy: policy, folder: true}
	if _, err := os.Lstat(d.target); err == nil && policy == Replace {
		return nil, usage.Errorf("cannot make the folder %s: a file has that name; choose another", path)
	}
	return d.open()
}

func (d *Draft) open() (*Draft, error) {
	if d.target == "" {
		return nil, usage.Errorf("the output path is empty; give a name")
	}
	parent, missing := splitExisting(d.target)
	if info, err := os.Stat(parent); err != nil || !info.IsDir() {
		return nil, usage.Errorf("cannot write %s: %s is not a folder; choose another path", d.name, parent)
	}
	if !filepath.IsLocal(missing) {
		return nil, usage.Errorf("cannot write %s: it has .. after a folder that does not exist; leave both out", d.name)
	}
	sweep(parent)
	var err error
	// Absolute and free of links, so that it can be joined, and passed to other programs.
	if d.scratch, d.release, err = newScratch(paths.Real(parent)); err != nil {
		return nil, refuse(d.name, parent, err)
	}
	// Only the file system knows which names it takes, so try them.
	err = os.MkdirAll(d.Scratch("names/"+missing), 0o700)
	if err == nil && d.folder {
		err = os.Mkdir(d.Path(), 0o777)
	}
	if err != nil {
		d.Discard()
		return nil, refuse(d.name, parent, err)
	}
	return d, nil
}

// splitExisting splits path after its nearest parent that exists. It does not clean
// the path, because "link/.." is not ".".
func splitExisting(path string) (parent, missing string) {
	for parent = path; ; {
		dir, base := filepath.Split(parent)
		missing = filepath.Join(base, missing)
		parent = strings.TrimRight(dir, "/")
		if parent == "" {
			return cmp.Or(dir, "."), missing
		}
		if _, err := os.Lstat(parent); err == nil {
			return parent, missing
		}
	}
}

// Path is where the draft lies until it is published. It is absolute.
func (d *Draft) Path() string { return d.Scratch("draft") }

// Scratch returns a path for a working file, which [Draft.Discard] removes.
func (d *Draft) Scratch(name string) string { return filepath.Join(d.scratch, name) }

// Discard removes all that has not been published. It may be called again.
func (d *Draft) Discard() {
	d.release()
	_ = os.RemoveAll(d.scratch)
}

// Publish flushes the draft to the disk, gives it its final name and returns that name.
func (d *Draft) Publish() (string, error) {
	mark(d.Path())
	if err := flush(d.Path()); err != nil {
		return "", d.Explain(err)
	}
	parent, _ := filepath.Split(d.target)
	parent = cmp.Or(parent, ".")
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return "", err
	}
	name, err := d.name, error(nil)
	if d.policy == Number {
		name, err = d.number()
	} else {
		err = d.replace()
	}
	if err != nil {
		return "", fmt.Errorf("publishing %s: %w", d.name, cmp.Or(errors.Unwrap(err), err))
	}
	d.Discard()
	_ = flush(parent) // the result stands; a folder without read permission cannot be flushed
	return name, nil
}

func (d *Draft) replace() error {
	if old, err := os.Stat(d.target); err == nil && old.Mode().IsRegular() && !d.folder {
		_ = os.Chmod(d.Path(), old.Mode().Perm()) // a private file stays private, where there are modes
	}
	if d.policy == Replace && !d.folder {
		if err := moveAside(d.target); err != nil {
			return err
		}
	}
	return os.Rename(d.Path(), d.target)
}

func (d *Draft) number() (string, error) {
	ext, slash := filepath.Ext(d.target), strings.TrimPrefix(d.name, d.target)
	if d.folder {
		ext = ""
	}
	for n, name := 2, d.target; ; n++ {
		err := d.claim(name)
		if _, missing := os.Lstat(name); err == nil || missing != nil {
			return name + slash, err
		}
		name = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(d.target, ext), n, ext)
	}
}

// claim publishes the draft under name unless that is taken, in one step.
func (d *Draft) claim(name string) error {
	if d.folder {
		return os.Rename(d.Path(), name) // never replaces a file, or a folder with anything in it
	}
	if err := os.Link(d.Path(), name); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// FAT and some network mounts have no hard links. There the name is empty for a moment.
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	f.Close()
	if err = os.Rename(d.Path(), name); err != nil {
		os.Remove(name)
	}
	return err
}

// flush writes a file, or a folder's list of names, to the disk.
func flush(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// fsync(2) gives EINVAL for what the file system cannot flush, such as folders on SMB.
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
