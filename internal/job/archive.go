package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"cosmos/internal/settings"
	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/video/output"
)

// An archive keeps the files that one run's jobs replace, under their old names, in a folder named after the time.
// It is safe for concurrent use.
type archive struct {
	mu      sync.Mutex
	folders map[string]string // this run's, by the folder that holds the archive
	bytes   map[string]int64  // by this run's folder
}

// makeWay checks one of a job's names again, since hours may have passed, and keeps what stands under it. A name that the
// user typed is simply replaced if it holds what cosmos wrote, unchanged. Actions are always kept, as they may be a recording.
func (a *archive) makeWay(j Job, f File) error {
	if err := j.checkOurs(f); err != nil {
		return err
	}
	files := output.Files(f.Path)
	if j.typed(f.Key) && f.Key != "save-actions" || !f.Is(settings.Result) {
		files = slices.DeleteFunc(files, func(path string) bool {
			info, err := os.Stat(path)
			return err != nil || info.Size() == 0 || atomicfile.Unchanged(path)
		})
	}
	return a.keep(j, f, files...)
}

// keep puts some of the files under one of a job's names into the archive. Where the file system has
// hard links, the old name stays too, so that the new file replaces it in one step.
func (a *archive) keep(j Job, f File, files ...string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, path := range files {
		file, err := filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
		// A file on another disk than the output folder stays on its own.
		if a.add(file, j.OutputDir, nameWithin(j.OutputDir, path)) == nil {
			continue
		}
		home := filepath.Dir(file)
		if path != f.Path { // a frame
			home = filepath.Dir(home)
		}
		if err := a.add(file, home, nameWithin(home, file)); err != nil {
			return fmt.Errorf("the earlier %s could not be moved aside: %w; move or delete it", path, err)
		}
	}
	return nil
}

// nameWithin returns a path's name inside a folder, or its absolute path if it lies elsewhere.
func nameWithin(folder, path string) string {
	folder, _ = filepath.Abs(folder)
	path, _ = filepath.Abs(path)
	return strings.TrimPrefix(path, folder+"/")
}

func (a *archive) add(file, home, name string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	folder, err := a.folder(home)
	if err != nil {
		return err
	}
	kept := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(kept), 0o777); err != nil {
		return err
	}
	err = os.Link(file, kept)
	for n := 2; errors.Is(err, fs.ErrExist); n++ { // this run has replaced that name before
		if there, _ := os.Stat(kept); there != nil && os.SameFile(info, there) {
			return nil
		}
		kept = numbered(filepath.Join(folder, name), fmt.Sprint("-", n))
		err = os.Link(file, kept)
	}
	if err != nil {
		err = os.Rename(file, kept)
	}
	if err == nil {
		a.bytes[folder] += info.Size()
	}
	return err
}

func (a *archive) folder(home string) (string, error) {
	if folder, ok := a.folders[home]; ok {
		return folder, nil
	}
	folder, err := atomicfile.NewArchive(home)
	if err != nil {
		return "", err
	}
	if a.folders == nil {
		a.folders, a.bytes = map[string]string{}, map[string]int64{}
	}
	a.folders[home] = folder
	return folder, nil
}

// withdraw moves a job's earlier files into the archive, and leaves nothing under its names but others' files.
func (a *archive) withdraw(j Job) error {
	ownsActions := j.ownsActions() // which only the output can tell
	for _, f := range j.Outputs() {
		files := output.Files(f.Path)
		if f.Key != "save-actions" || !ownsActions {
			files = slices.DeleteFunc(files, func(path string) bool { return foreign(f.Key, path) })
		}
		for _, path := range files {
			if err := a.keep(j, f, path); err != nil {
				return err
			}
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if len(files) > 0 && files[0] != f.Path {
			os.Remove(f.Path) // a folder of frames, if it is now empty
		}
	}
	return nil
}

// summarize says where the files went and how much room they take, if there were any.
func (a *archive) summarize(to Observer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var places []string
	for folder, bytes := range a.bytes {
		places = append(places, fmt.Sprintf("%s (%s)", folder, humanize.Bytes(uint64(bytes))))
	}
	if len(places) == 0 {
		return
	}
	slices.Sort(places)
	to.Note("the earlier files were moved to " + strings.Join(places, ", ") + "; delete them when you no longer need them")
}
