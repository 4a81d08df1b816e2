package hub

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
)

// A cache is one repository's part of huggingface_hub's cache:
//
//	models--OWNER--NAME/refs/REVISION            holds a commit's hash
//	models--OWNER--NAME/snapshots/COMMIT/PATH    links to a blob
//	models--OWNER--NAME/blobs/CHECKSUM           holds a file's content
//	models--OWNER--NAME/replaced/N/NAME          is ours: a file that differed from the hub's
//	.locks/models--OWNER--NAME/CHECKSUM.lock     is held while that is written
//	blobs/XX/XETHASH                             is huggingface_hub's copy for all repositories
//
// We do not write its optional trees/ folder: given a listing there, huggingface_hub
// refuses offline a snapshot that lacks any file, even a README.
type cache struct{ root, folder string }

func openCache(option, repo string) (cache, error) {
	root, err := cacheRoot(option)
	return cache{root, "models--" + strings.ReplaceAll(repo, "/", "--")}, err
}

func (c cache) ref(revision string) string { return filepath.Join(c.root, c.folder, "refs", revision) }
func (c cache) snapshot(commit string) string {
	return filepath.Join(c.root, c.folder, "snapshots", commit)
}
func (c cache) blobs() string         { return filepath.Join(c.root, c.folder, "blobs") }
func (c cache) blob(f file) string    { return filepath.Join(c.blobs(), f.checksum) }
func (c cache) partial(f file) string { return c.blob(f) + ".incomplete" }
func (c cache) locks() string         { return filepath.Join(c.root, ".locks", c.folder) }

// commit returns the commit that revision last stood for, or "".
func (c cache) commit(revision string) string {
	if isCommit(revision) {
		return revision
	}
	text, _ := os.ReadFile(c.ref(revision))
	if commit := strings.TrimSpace(string(text)); isCommit(commit) {
		return commit
	}
	return ""
}

// find returns the snapshot of revision if all that is wanted is in it, or else says what it lacks.
func (c cache) find(revision string, want Selection) (_ Snapshot, lacks string) {
	commit := c.commit(revision)
	dir := c.snapshot(commit)
	if _, err := os.Stat(dir); commit == "" || err != nil {
		return Snapshot{}, fmt.Sprintf("revision %q", revision)
	}
	files := filesUnder(dir)
	names := want(files)
	absent := func(name string) bool {
		_, ok := slices.BinarySearch(files, name)
		return !ok
	}
	if !slices.ContainsFunc(names, absent) {
		var err error
		if names, err = withShards(dir, names); err != nil {
			return Snapshot{}, "a sound index of the shards"
		}
	}
	if i := slices.IndexFunc(names, absent); i >= 0 {
		return Snapshot{}, fmt.Sprintf("%q", names[i])
	}
	return Snapshot{dir, commit}, ""
}

// filesUnder lists dir's files in order. A link whose blob is gone is no file.
func filesUnder(dir string) []string {
	var files []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		if sizeOf(filepath.Join(dir, name)) >= 0 {
			files = append(files, name)
		}
		return nil // what cannot be read is not there
	})
	slices.Sort(files)
	return files
}

// sizeOf returns the size of the regular file at path, or -1.
func sizeOf(path string) int64 {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return -1
}

func readable(path string) bool { return unix.Access(path, unix.R_OK) == nil }

// prepare checks that the cache can be written and has room for more bytes.
func (c cache) prepare(bytes int64) error {
	const remedy = "set COSMOS_CACHE_DIR to another folder"
	for _, dir := range []string{c.blobs(), c.locks()} {
		err := os.MkdirAll(dir, 0o777)
		if err == nil {
			err = unix.Access(dir, unix.W_OK)
		}
		if err != nil {
			return usage.Errorf("cannot write to the cache %s (%w); %s", c.root, err, remedy)
		}
	}
	var disk unix.Statfs_t
	if unix.Statfs(c.blobs(), &disk) != nil || disk.Blocks == 0 { // some network file systems do not say
		return nil
	}
	if free := float64(disk.Bavail) * float64(disk.Bsize); free < float64(bytes) {
		return usage.Errorf("the download needs %s, and the cache %s has %s free; make room, or %s",
			humanize.Bytes(uint64(bytes)), c.root, humanize.Bytes(uint64(free)), remedy)
	}
	return nil
}

func (c cache) setRef(revision, commit string) error {
	if c.commit(revision) == commit {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.ref(revision)), 0o777); err != nil {
		return err
	}
	// No newline: huggingface_hub would take it for part of the hash.
	return renameio.WriteFile(c.ref(revision), []byte(commit), 0o666, renameio.WithTempDir(filepath.Dir(c.ref(revision))))
}

// lock takes the lock of f's blob, which is the one that huggingface_hub takes.
func (c cache) lock(ctx context.Context, f file, waiting func()) (unlock func(), err error) {
	return lock.Wait(ctx, filepath.Join(c.locks(), f.checksum+".lock"), waiting)
}
