package job

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"cosmos/internal/sys/cache"
)

// stateFormat is part of the key that saved state is sealed with.
//
// The state is a log, so that a long clip writes each chunk once, and need not keep it in memory.
// Only the last [entry] has steps of an unfinished chunk. A torn entry ends the log.
const stateFormat = "cosmos sampler state 2"

// A stateFile keeps a job's progress in one of two places. A hidden file beside the output is found by whichever machine
// gets the job next. The cache is bounded, so any number of jobs may fail, and is often on another disk than a full one.
type stateFile struct {
	path  string
	cache cache.Folder
	key   cache.Key // of all that the result depends on, which the version of cosmos is not
	key1  cache.Key // the same in format 1
	// sampledKey is the key of the releases that knew weights by samples. A job that one of them began keeps it.
	sampledKey cache.Key

	log    *os.File // the file at path, if it is this job's
	logged count    // the finished chunks that it has
	end    int64    // where they end in it

	opened []*os.File // that chunks are read from, even after they have lost their names
}

func statePath(output string) string {
	folder, name := filepath.Split(filepath.Clean(output))
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s.cosmos-%x.state", folder, hash[:12])
}

// load returns no progress if it is missing, damaged or of another job.
func (f *stateFile) load() progress {
	p := f.loadWithKey()
	if p.position() != nil {
		return p
	}
	key := f.key
	f.key = f.sampledKey
	if p = f.loadWithKey(); p.position() == nil {
		f.key = key
	}
	return p
}

func (f *stateFile) loadWithKey() (p progress) {
	p, f.log, f.end = f.read(f.path)
	f.logged = p.count()
	if p.position() == nil {
		data, _ := os.ReadFile(f.path)
		p = decodeFormat1(f.key1.Unseal(data))
	}
	if p.position() == nil && f.cache.Path != "" {
		p, _, _ = f.read(f.cache.Use(f.key))
		if p.position() == nil {
			p = decodeFormat1(f.cache.Get(f.key1))
		}
	}
	return p
}

// entryKey ties an entry to its place in the log.
func (f *stateFile) entryKey(before count) cache.Key {
	return cache.NewKey(f.key[:], before.picture, before.clip)
}

// read returns the progress in a log, the open log if there is any, and where its finished chunks end.
func (f *stateFile) read(path string) (p progress, log *os.File, end int64) {
	log, err := os.Open(path)
	if err != nil {
		return p, nil, 0
	}
	for {
		at := place{log, end, f.entryKey(p.count())}
		e, next, err := at.read()
		if err != nil {
			break
		}
		if p = p.plus(e, at); e.underWay() {
			break
		}
		end = next
	}
	if p.position() == nil {
		log.Close()
		return p, nil, 0
	}
	f.opened = append(f.opened, log)
	return p, log, end
}

// write writes the entries that bring a log up to p, one at a time. It returns the places
// of the clip's chunks by their numbers, the size of the finished chunks, and that of all.
func (f *stateFile) write(w io.Writer, logged count, p progress) (places map[int]place, finished, all int64, err error) {
	places = map[int]place{}
	for logged != p.count() {
		e, next, err := nextEntry(p, logged)
		if err != nil {
			return nil, 0, 0, err
		}
		size, err := e.write(w, f.entryKey(logged))
		if err != nil {
			return nil, 0, 0, err
		}
		if next.clip > logged.clip {
			places[logged.clip] = place{offset: finished, key: f.entryKey(logged)}
		}
		logged, finished = next, finished+size
	}
	if steps := (entry{entryStage{Sampler: p.Picture.Sampler}, entryStage{Sampler: p.Clip.Sampler}, p.Refined}); steps.underWay() {
		all, err = steps.write(w, f.entryKey(logged))
	}
	return places, finished, finished + all, err
}

func (f *stateFile) lacksChunks(p progress) bool { return p.count() != f.logged }

// intact reports whether the file at path is still the log that this job left there.
func (f *stateFile) intact() bool {
	ours, err := f.log.Stat() // of nil too
	there, thereErr := os.Stat(f.path)
	return err == nil && thereErr == nil && os.SameFile(ours, there) && there.Size() >= f.end
}

// begin starts an empty log. It is a new file, since chunks may still be read from the old one.
func (f *stateFile) begin() (err error) {
	f.log, f.logged, f.end = nil, count{}, 0
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	os.Remove(f.path)
	if f.log, err = os.OpenFile(f.path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		f.opened = append(f.opened, f.log)
	}
	return err
}

// append brings the file beside the output up to p, whose chunks are read from there afterwards. It waits for
// the disk only if durable is set: what a process has written outlives SIGKILL, and the seal finds what a crash tore.
func (f *stateFile) append(p progress, durable bool) error {
	if !f.intact() {
		if err := f.begin(); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	places, finished, all, err := f.write(io.NewOffsetWriter(file, f.end), f.logged, p)
	if err != nil {
		all = 0 // a full disk gets its room back
	}
	err = errors.Join(err, file.Truncate(f.end+all))
	if durable {
		_ = file.Sync() // not every file system can
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	for i, at := range places {
		p.Clip.Chunks[i] = place{f.log, f.end + at.offset, at.key}.chunk()
	}
	f.logged, f.end = p.count(), f.end+finished
	return nil
}

// store keeps p for the next run. A stopped job prefers the file beside its output, and a failed one the cache.
func (f *stateFile) store(p progress, stopped bool) error {
	if stopped && f.append(p, true) == nil {
		return nil
	}
	if f.moveToCache(p) == nil {
		return nil
	}
	return f.append(p, true)
}

func (f *stateFile) moveToCache(p progress) error {
	noRoom := errors.New("the cache has no room")
	if f.cache.Path == "" || f.end > f.cache.Limit {
		return noRoom
	}
	err := f.cache.Write(f.key, func(w io.Writer) error {
		_, _, size, err := f.write(w, count{}, p)
		if size > f.cache.Limit {
			return noRoom
		}
		return err
	})
	if err != nil {
		return err
	}
	f.cache.Trim()
	os.Remove(f.path)
	return nil
}

func (f *stateFile) remove() {
	os.Remove(f.path)
	if f.cache.Path != "" {
		f.cache.Remove(f.key)
		f.cache.Remove(f.key1)
	}
}

// close ends the use of the chunks that are on the disk.
func (f *stateFile) close() {
	for _, file := range f.opened {
		file.Close()
	}
}
