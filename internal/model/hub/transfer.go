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

	"cosmos/internal/sys/retry"
)

// A transfer fetches one blob. Its bytes gather in CHECKSUM.incomplete, which outlives
// an interruption and gets the blob's name only when the checksum is right.
//
// It writes at its own offset and never appends. Where locks do not reach across a
// cluster's nodes, two transfers then write the same bytes to the same places.
type transfer struct {
	*download
	file     file
	progress Progress
	reported int64 // the most bytes that the partial file is known to have had

	partial *os.File
	have    int64     // its size
	hash    hash.Hash // of its content
}

func newTransfer(d *download, f file) *transfer {
	t := &transfer{download: d, file: f}
	if size := sizeOf(d.cache.partial(f)); size <= f.size {
		t.reported = max(size, 0)
	}
	return t
}

func (t *transfer) run(ctx context.Context) error {
	unlock, err := t.cache.lock(ctx, t.file, func() {
		t.remote.progress.Note(fmt.Sprintf("waiting for another process that is downloading %q", t.file.name))
	})
	if err != nil {
		return err
	}
	defer unlock()
	if t.isDone() {
		t.reportProgress(t.file.size)
		return nil
	}

	path := t.cache.partial(t.file)
	if t.partial, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return err
	}
	if err := errors.Join(t.complete(ctx), t.partial.Close()); err != nil {
		if sizeOf(path) == 0 {
			os.Remove(path)
		}
		return err
	}
	if err := t.setAside(t.cache.blob(t.file), t.file); err != nil {
		return err
	}
	if err := os.Rename(path, t.cache.blob(t.file)); err != nil && !t.isDone() {
		return err
	}
	return nil
}

// isDone reports whether another process has fetched the file.
func (t *transfer) isDone() bool {
	return sizeOf(t.cache.blob(t.file)) == t.file.size || t.has(t.file)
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
		err := t.remote.withRetries(ctx, fmt.Sprintf("%q", t.file.name), fileRetries, func() error {
			before := t.reported
			err := t.fetchRest(ctx)
			if failure, ok := errors.AsType[*retry.Transient](err); ok {
				failure.Headway = t.reported > before
			}
			return err
		})
		if err != nil {
			return err
		}
		if hex.EncodeToString(t.hash.Sum(nil)) == t.file.checksum {
			t.reportProgress(t.have)
			return t.partial.Sync()
		}
		t.rewind()
		if err := t.partial.Truncate(0); err != nil {
			return err
		}
	}
	return t.remote.badAnswer(fmt.Sprintf("%q with a wrong checksum, twice,", t.file.name))
}

func (t *transfer) fetchRest(ctx context.Context) error {
	if t.have >= t.file.size {
		return nil
	}
	return t.remote.get(ctx, t.remote.fileAddress(t.commit, t.file), t.have, func(resp *http.Response, body io.Reader) error {
		if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)) {
			t.rewind() // a server may ignore the range, and send it all
		}
		_, err := io.CopyN(t, body, t.file.size-t.have)
		if errors.Is(err, io.EOF) {
			return &retry.Transient{Err: io.ErrUnexpectedEOF}
		}
		return err
	})
}

func (t *transfer) rewind() { t.have, t.hash = 0, t.file.newHash() }

// Write adds the next bytes to the partial file.
func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.partial.WriteAt(p, t.have)
	t.hash.Write(p[:n])
	t.have += int64(n)
	t.reportProgress(t.have)
	return n, err
}

// reportProgress reports progress up to size. Bytes that are fetched a second time do not count.
func (t *transfer) reportProgress(size int64) {
	if size > t.reported {
		t.progress.Advance(size - t.reported)
		t.reported = size
	}
}
