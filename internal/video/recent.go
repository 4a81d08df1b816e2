package video

import (
	"io/fs"
	"os"
	"slices"
	"sync"
)

// recent has the last movies whose frames were listed. A job opens each of its videos again for
// every chunk, and listing the frames takes two processes and may decode the whole file.
var recent listings

// maxListings holds the sources, controls and masks of the jobs that a batch reads ahead.
const maxListings = 32

type listings struct {
	mu  sync.Mutex
	all []listing // oldest first
}

type listing struct {
	movie
	version fs.FileInfo // from before it was listed
}

func (l *listings) add(m movie, version fs.FileInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = slices.DeleteFunc(l.all, func(old listing) bool { return old.file == m.file })
	l.all = append(l.all[max(len(l.all)+1-maxListings, 0):], listing{m, version})
}

// find returns nil unless the file was listed, and has not changed since.
func (l *listings) find(f file, now fs.FileInfo) *movie {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, old := range l.all {
		if old.file == f && os.SameFile(old.version, now) && old.version.Size() == now.Size() && old.version.ModTime().Equal(now.ModTime()) {
			return &old.movie
		}
	}
	return nil
}
