package hub

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strings"
)

// A transfer fetches one blob. Its bytes gather in CHECKSUM.incomplete, which outlives
// an interruption and gets the blob's name only when the checksum is right.
type transfer struct {
	download
	file     file
	progress Progress
	reported int64 // the most bytes that the partial file is known to have had

	partial *os.File
	have    int64     // its size
	hash    hash.Hash // of its content
}

func newTransfer(d download, f file, progress Progress) *transfer {
	t := &transfer{download: d, file: f, progress: progress}
	if size := sizeOf(d.cache.partial(f)); size <= f.size {
		t.reported = max(size, 0)
	}
	return t
}

func (t *transfer) run(ctx context.Context) error {
	lock, err := t.cache.lock(ctx, t.file, func() {
		t.remote.progress.Note(fmt.Sprintf("waiting for another process that is downloading %q", t.file.name))
	})
	if err != nil {
		return err
	}
	defer lock.Close()
	if sizeOf(t.cache.blob(t.file)) == t.file.size {
		t.reach(t.file.size)
		return nil
	}

	path := t.cache.partial(t.file)
	if t.partial, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		return err
	}
	if err := errors.Join(t.complete(ctx), t.partial.Close()); err != nil {
		if sizeOf(path) == 0 {
			os.Remove(path)
		}
		return err
	}
	return os.Rename(path, t.cache.blob(t.file))
}

// complete brings the partial file to its full size and the right checksum.
func (t *transfer) complete(ctx context.Context) (err error) {
	t.hash = t.file.newHash()
	t.have, err = io.Copy(t.hash, readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return t.partial.Read(p)
	}))
	if err != nil {
		return err
	}
	// A first wrong checksum may be the fault of the bytes that were found on disk.
	for range 2 {
		err := t.remote.retry(ctx, fmt.Sprintf("%q", t.file.name), fileRetries, func() (bool, error) {
			before := t.reported
			err := t.fetchRest(ctx)
			return t.reported > before, err
		})
		if err != nil {
			return err
		}
		if hex.EncodeToString(t.hash.Sum(nil)) == t.file.checksum {
			t.reach(t.have)
			return t.partial.Sync()
		}
		if err := t.restart(); err != nil {
			return err
		}
	}
	return t.remote.nonsense(fmt.Sprintf("%q with a wrong checksum, twice,", t.file.name))
}

func (t *transfer) fetchRest(ctx context.Context) error {
	if t.have >= t.file.size {
		return nil
	}
	return t.remote.get(ctx, t.remote.fileAddress(t.commit, t.file), t.have, func(resp *http.Response, body io.Reader) error {
		if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)) {
			if err := t.restart(); err != nil { // a server may ignore the range, and send it all
				return err
			}
		}
		_, err := io.CopyN(t, body, t.file.size-t.have)
		if errors.Is(err, io.EOF) {
			return transient{error: io.ErrUnexpectedEOF}
		}
		return err
	})
}

func (t *transfer) restart() error {
	t.have, t.hash = 0, t.file.newHash()
	return t.partial.Truncate(0)
}

// Write appends to the partial file.
func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.partial.Write(p)
	t.hash.Write(p[:n])
	t.have += int64(n)
	t.reach(t.have)
	return n, err
}

// reach reports progress up to size. Bytes that are fetched a second time do not count.
func (t *transfer) reach(size int64) {
	if size > t.reported {
		t.progress.Advance(size - t.reported)
		t.reported = size
	}
}
