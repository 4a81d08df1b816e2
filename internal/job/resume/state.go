// Package resume keeps the progress of an unfinished job, so that the next run goes on from it to the same bits.
package resume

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

// Format is part of the key that saved state is sealed with.
//
// The state is a log, so that a long clip writes each chunk once, and need not keep it in memory.
// Only the last [entry] has steps of an unfinished chunk. A torn entry ends the log.
const Format = "cosmos sampler state 2"

// A State keeps a job's progress in one of two places. A hidden file beside the output is found by whichever machine
// gets the job next. The cache is bounded, so any number of jobs may fail, and is often on another disk than a full one.
type State struct {
	path  string
	cache cache.Folder
	key   cache.Key // the one of [Keys] that the log is sealed with
	key1  cache.Key

	log    *os.File // the file at path, if it is this job's
	logged count    // the finished chunks that it has
	end    int64    // where they end in it

	opened []*os.File // that chunks are read from, even after they have lost their names
}

// Path returns that of the hidden file beside an output.
func Path(output string) string {
	folder, name := filepath.Split(filepath.Clean(output))
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s.cosmos-%x.state", folder, hash[:12])
}

// Keys stand for all that a job's result depends on, which the version of cosmos is not.
type Keys struct {
	Current cache.Key
	Sampled cache.Key        // of the releases that knew weights by samples; a job that one of them began keeps it
	Format1 func() cache.Key // is slow
}

// Open returns the state of the job with an output, which the caller must close. There is no
// progress if the state is missing, damaged or of another job. A failed job's is kept in unfinished.
func Open(output string, unfinished cache.Folder, keys Keys) (*State, Progress) {
	f := &State{path: Path(output), cache: unfinished, key: keys.Current}
	if !f.MayExist() {
		return f, Progress{}
	}
	f.key1 = keys.Format1()
	for _, f.key = range []cache.Key{keys.Current, keys.Sampled} {
		if p := f.load(); p.Position() != nil {
			return f, p
		}
	}
	f.key = keys.Current
	return f, Progress{}
}

// IsBesideOutput reports whether the output has a state file, whichever job's it is.
func (f *State) IsBesideOutput() bool {
	_, err := os.Stat(f.path)
	return err == nil
}

// MayExist reports whether the output has a state file, or the cache has any.
func (f *State) MayExist() bool {
	if f.IsBesideOutput() {
		return true
	}
	folder, err := os.Open(f.cache.Path)
	if err != nil {
		return false
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(1)
	return len(names) > 0
}

func (f *State) load() (p Progress) {
	p, f.log, f.end = f.read(f.path)
	f.logged = p.count()
	if p.Position() == nil {
		data, _ := os.ReadFile(f.path)
		p = decodeFormat1(f.key1.Unseal(data))
	}
	if p.Position() == nil && f.cache.Path != "" {
		p, _, _ = f.read(f.cache.Use(f.key))
		if p.Position() == nil {
			p = decodeFormat1(f.cache.Get(f.key1))
		}
	}
	return p
}

// entryKey ties an entry to its place in the log.
func (f *State) entryKey(before count) cache.Key {
	return cache.NewKey(f.key[:], before.picture, before.clip)
}

// read returns the progress in a log, the open log if there is any, and where its finished chunks end.
func (f *State) read(path string) (p Progress, log *os.File, end int64) {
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
	if p.Position() == nil {
		log.Close()
		return p, nil, 0
	}
	f.opened = append(f.opened, log)
	return p, log, end
}

// write writes the entries that bring a log up to p, one at a time. It returns the places
// of the clip's chunks by their numbers, the size of the finished chunks, and that of all.
func (f *State) write(w io.Writer, logged count, p Progress) (places map[int]place, finished, all int64, err error) {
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

// SaveChunks adds the finished chunks that the log lacks, and reports whether there were any.
// A failure is passed over, since the job may still succeed, and [State.Store] tries again if it does not.
func (f *State) SaveChunks(p Progress) bool {
	lacking := p.count() != f.logged
	if lacking {
		_ = f.append(p, false)
	}
	return lacking
}

// intact reports whether the file at path is still the log that this job left there.
func (f *State) intact() bool {
	ours, err := f.log.Stat() // of nil too
	there, thereErr := os.Stat(f.path)
	return err == nil && thereErr == nil && os.SameFile(ours, there) && there.Size() >= f.end
}

// begin starts an empty log. It is a new file, since chunks may still be read from the old one.
func (f *State) begin() (err error) {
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
func (f *State) append(p Progress, durable bool) error {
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

// Store keeps p for the next run. A stopped job prefers the file beside its output, and a failed one the cache.
func (f *State) Store(p Progress, stopped bool) error {
	if stopped && f.append(p, true) == nil {
		return nil
	}
	if f.moveToCache(p) == nil {
		return nil
	}
	return f.append(p, true)
}

func (f *State) moveToCache(p Progress) error {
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

// Remove forgets the job.
func (f *State) Remove() {
	os.Remove(f.path)
	os.Remove(f.path + seedEnding)
	if f.cache.Path != "" {
		f.cache.Remove(f.key)
		f.cache.Remove(f.key1)
	}
}

// Close ends the use of the chunks that are on the disk.
func (f *State) Close() {
	for _, file := range f.opened {
		file.Close()
	}
}
