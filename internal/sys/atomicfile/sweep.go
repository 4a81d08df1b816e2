package atomicfile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"cosmos/internal/sys/lock"
)

// A draft's hidden folder is named after its machine and its process, so that a later run can tell that it was
// abandoned. A process on another machine cannot be asked, so each touches its folders to show that it lives.
const (
	heartbeat      = time.Minute
	abandonedAfter = 24 * time.Hour // a scheduler may suspend a job for hours
)

// scratchName matches those folders. The first release named no machine or process.
var scratchName = regexp.MustCompile(`^\.cosmos-(?:([0-9a-f]{12})-(\d+)-)?\d+\.tmp$`)

// machine identifies the set of processes that this one can see.
var machine = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendln(nil, host, boot, namespace)))
})

// newScratch makes a hidden folder in parent, and keeps its time fresh until stop is called.
func newScratch(parent string) (folder string, stop func(), err error) {
	folder, err = os.MkdirTemp(parent, fmt.Sprintf(".cosmos-%s-%d-*.tmp", machine(), os.Getpid()))
	if err != nil {
		return "", nil, err
	}
	return folder, lock.KeepFresh(folder, heartbeat), nil
}

// swept has the folders that this process has cleared.
var swept sync.Map

// RemoveFolder removes a folder with all that is in it, and forgets it. A process that makes a folder for each job then does not grow.
func RemoveFolder(folder string) {
	_ = os.RemoveAll(folder)
	full, _ := filepath.Abs(folder)
	swept.Delete(full)
}

// sweep removes the abandoned drafts from a folder, and from those above it that
// its path names: a draft lies higher up while its own folder does not exist.
func sweep(folder string) {
	for folder = filepath.Clean(folder); ; folder = filepath.Dir(folder) {
		full, _ := filepath.Abs(folder)
		if _, done := swept.LoadOrStore(full, true); done {
			return
		}
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if abandoned(entry) {
				_ = os.RemoveAll(filepath.Join(folder, entry.Name()))
			}
		}
	}
}

func abandoned(entry os.DirEntry) bool {
	if !entry.IsDir() {
		return false
	}
	owner := scratchName.FindStringSubmatch(entry.Name())
	if owner == nil {
		return false
	}
	if pid, _ := strconv.Atoi(owner[2]); owner[1] == machine() {
		return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) // signal 0 only asks
	}
	info, err := entry.Info()
	return err == nil && time.Since(info.ModTime()) > abandonedAfter
}
