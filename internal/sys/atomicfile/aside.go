package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cosmos/internal/sys/paths"
)

// ArchiveName is the folder for files that were replaced. It is hidden, so that tools which gather a folder's clips pass over it.
const ArchiveName = ".cosmos-replaced"

// Warn is told of each folder that users' files were moved to.
var Warn = func(string) {}

// NewArchive makes an empty folder in home's archive, named after the time.
func NewArchive(home string) (string, error) {
	stem := filepath.Join(home, ArchiveName, time.Now().Format("2006-01-02T150405"))
	if err := os.MkdirAll(filepath.Dir(stem), 0o777); err != nil {
		return "", err
	}
	folder, err := stem, os.Mkdir(stem, 0o777)
	for n := 2; os.IsExist(err); n++ { // another process's
		folder = fmt.Sprintf("%s-%d", stem, n)
		err = os.Mkdir(folder, 0o777)
	}
	return folder, err
}

// moveAside archives those of one folder's files whose replacement would lose a user's work.
func moveAside(files ...string) (err error) {
	var archive string
	for _, path := range files {
		info, missing := os.Lstat(path)
		if missing != nil || !info.Mode().IsRegular() || info.Size() == 0 || Unchanged(path) || info.Sys().(*syscall.Stat_t).Nlink > 1 {
			continue
		}
		if archive == "" {
			home, _ := filepath.Split(path)
			if archive, err = NewArchive(paths.Real(home)); err == nil {
				Warn(fmt.Sprintf("%s may hold your own work, so it is kept in %s", path, archive))
			}
		}
		if err == nil {
			err = os.Rename(path, filepath.Join(archive, info.Name()))
		}
		if err != nil {
			return fmt.Errorf("the earlier %s could not be moved aside: %w; move or delete it", path, err)
		}
	}
	return nil
}
