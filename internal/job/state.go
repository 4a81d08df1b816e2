package job

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"cosmos/internal/cache"
)

// stateFormat is part of the key that saved state is sealed with.
//
// The state is a log, so that a long clip writes each chunk once. An entry is its length in 8 bytes, and then a sealed
// gob of the [progress] that it adds. Only the last has steps of an unfinished chunk. A torn entry ends the log.
const stateFormat = "cosmos sampler state 2"

// A stateFile keeps a job's progress in one of two places. A hidden file beside the output is found by whichever machine
// gets the job next. The cache is bounded, so any number of jobs may fail, and is often on another disk than a full one.
type stateFile struct {
	path  string
	cache cache.Folder
	key   cache.Key // of all that the result depends on, which the version of cosmos is not
	key1  cache.Key // the same in format 1

	logged progress // the finished chunks that the file at path has
	end    int64    // where they end in it
}

func statePath(output string) string {
	folder, name := filepath.Split(filepath.Clean(output))
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s.cosmos-%x.state", folder, hash[:12])
}

// load returns no progress if it is missing, damaged or of another job.
func (f *stateFile) load() progress {
	data, _ := os.ReadFile(f.path)
	p, end := f.decode(data)
	f.logged, f.end = p.finishedChunks(), end
	if p.position() == nil {
		p = decodeFormat1(f.key1.Unseal(data))
	}
	if p.position() == nil && f.cache.Path != "" {
		p, _ = f.decode(f.cache.Get(f.key))
		if p.position() == nil {
			p = decodeFormat1(f.cache.Get(f.key1))
		}
	}
	return p
}

// entryKey ties an entry to its place in the log.
func (f *stateFile) entryKey(before progress) cache.Key {
	return cache.NewKey(f.key[:], len(before.Picture.Chunks), len(before.Clip.Chunks))
}

// decode returns the progress in a log, and where its finished chunks end.
func (f *stateFile) decode(log []byte) (p progress, end int64) {
	for rest := log; len(rest) > 8; {
		size := min(binary.LittleEndian.Uint64(rest), uint64(len(rest)-8))
		var entry progress
		if gob.NewDecoder(bytes.NewReader(f.entryKey(p).Unseal(rest[8:][:size]))).Decode(&entry) != nil {
			break
		}
		p, rest = p.plus(entry), rest[8+size:]
		if entry.underWay() {
			break
		}
		end = int64(len(log) - len(rest))
	}
	return p, end
}

// encode returns the entries that lead from one progress to a later one.
func (f *stateFile) encode(from, to progress) (chunks, steps []byte, err error) {
	entry := func(before, added progress) []byte {
		if added.position() == nil {
			return nil
		}
		var data bytes.Buffer
		err = cmp.Or(err, gob.NewEncoder(&data).Encode(added))
		sealed := f.entryKey(before).Seal(data.Bytes())
		return append(binary.LittleEndian.AppendUint64(nil, uint64(len(sealed))), sealed...)
	}
	chunks = entry(from, to.finishedChunks().after(from))
	steps = entry(to, to.after(to))
	return chunks, steps, err
}

func (f *stateFile) lacksChunks(p progress) bool {
	return p.finishedChunks().after(f.logged).position() != nil
}

// append brings the file beside the output up to p. It waits for the disk only if durable
// is set: what a process has written outlives SIGKILL, and the seal finds what a crash tore.
func (f *stateFile) append(p progress, durable bool) error {
	if info, err := os.Stat(f.path); err != nil || info.Size() < f.end {
		f.logged, f.end = progress{}, 0
	}
	chunks, steps, err := f.encode(f.logged, p)
	if err != nil || len(chunks)+len(steps) == 0 {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
	if err != nil {
		return err
	}
	n, err := file.WriteAt(append(chunks, steps...), f.end)
	if err != nil {
		n = 0 // a full disk gets its room back
	}
	err = errors.Join(err, file.Truncate(f.end+int64(n)))
	if durable {
		_ = file.Sync() // not every file system can
	}
	if err = errors.Join(err, file.Close()); err == nil {
		f.logged, f.end = p.finishedChunks(), f.end+int64(len(chunks))
	}
	return err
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
	chunks, steps, err := f.encode(progress{}, p)
	if err != nil || f.cache.Path == "" || int64(len(chunks)+len(steps)+sha256.Size) > f.cache.Limit {
		return cmp.Or(err, errors.New("the cache has no room"))
	}
	if err := f.cache.Put(f.key, append(chunks, steps...)); err != nil {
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
