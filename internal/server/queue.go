package server

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"cosmos/internal/sys/atomicfile"
	"cosmos/internal/sys/lock"
	"cosmos/internal/sys/usage"
)

// maxEnded bounds the jobs that are kept after their end, since each has its record in memory.
const maxEnded = 10_000

// An entry is a job in the queue. Once it is submitted, the queue's lock guards all that changes.
type entry struct {
	record
	id, dir string
	stored  bool          // it outlives its request and the server
	done    chan struct{} // closed at its end, for the request that waits; nil if it is stored
	deaths  int           // of earlier servers, at the point that it has reached

	percent   int
	bytes     int64              // on the disk, after its end
	outputs   []string           // after its end, for the request that waits
	stop      context.CancelFunc // set while the workers have it
	discarded bool
}

func (r record) ended() bool { return !r.Ended.IsZero() }

// A queue has the jobs that wait, those that run, and those that are kept after their end.
type queue struct {
	opt    Options
	dir    string
	unlock func()
	wake   chan struct{}

	keyed sync.Mutex // held while a job with an Idempotency-Key is looked for and stored

	mu         sync.Mutex
	stored     []*entry // by id
	waiting    []*entry // in their turn
	unfinished int      // also counts the requests that are being read
	lastTook   time.Duration
}

func openQueue(opt Options) (*queue, error) {
	dir, err := filepath.Abs(opt.StateDir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	q := &queue{opt: opt, dir: dir, wake: make(chan struct{}, 1)}
	if err == nil {
		q.unlock, err = lock.Try(context.Background(), filepath.Join(dir, "server.lock"))
	}
	if errors.Is(err, lock.ErrHeld) {
		return nil, usage.Errorf("--state-dir %s belongs to a server that is running; give each its own folder", opt.StateDir)
	} else if err != nil {
		return nil, usage.Errorf("--state-dir cannot be used: %w; choose another folder", err)
	}
	if q.stored, err = readEntries(dir); err != nil {
		q.unlock()
		return nil, err
	}
	var suspects []*entry
	for _, e := range q.stored {
		if e.suspect() {
			suspects = append(suspects, e)
		} else if !e.ended() {
			q.waiting = append(q.waiting, e)
		}
	}
	q.waiting = append(q.waiting, suspects...)
	q.unfinished = len(q.waiting)
	q.expire(time.Now())
	return q, nil
}

// reserve returns a place with an empty folder. It comes before a request is read, so the queue bounds the uploads too.
func (q *queue) reserve() (*entry, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unfinished >= q.opt.Queue {
		return nil, refuse(http.StatusTooManyRequests, "queue_full", "the queue is full, at %d jobs; try again later", q.unfinished)
	}
	e := &entry{record: record{Status: queued, Created: time.Now()}}
	e.id = newID(e.Created)
	e.dir = filepath.Join(q.dir, e.id)
	if err := os.Mkdir(e.dir, 0o700); err != nil {
		return nil, err
	}
	q.unfinished++
	return e, nil
}

// submit lets a job take its turn.
func (q *queue) submit(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.stored {
		i, _ := q.search(e.id)
		q.stored = slices.Insert(q.stored, i, e)
	}
	q.waiting = append(q.waiting, e)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// store writes a job to the disk and submits it. If the client has sent it before, the first stands and is returned.
func (q *queue) store(e *entry) (*entry, error) {
	if e.KeyDigest != "" {
		q.keyed.Lock()
		defer q.keyed.Unlock()
		if first := q.withKey(e.KeyDigest); first != nil {
			q.discard(e)
			if q.snapshot(first).RequestDigest != e.RequestDigest {
				return nil, refuse(http.StatusUnprocessableEntity, "idempotency_key_reused", "this Idempotency-Key came with another request; give each its own")
			}
			return first, nil
		}
	}
	if err := e.write(e.dir); err != nil {
		q.discard(e)
		return nil, err
	}
	e.stored = true
	q.submit(e)
	return e, nil
}

// next waits for a job, and returns it with a context that ends if it is discarded. The caller must end it.
func (q *queue) next(ctx context.Context) (*entry, context.Context) {
	for ctx.Err() == nil {
		q.mu.Lock()
		if len(q.waiting) > 0 {
			e := q.waiting[0]
			q.waiting = slices.Delete(q.waiting, 0, 1)
			ctx, e.stop = context.WithCancel(ctx)
			q.mu.Unlock()
			return e, ctx
		}
		q.mu.Unlock()
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
	}
	return nil, ctx
}

// hold keeps a stored job from its turn for as long as this server runs, and gives its clients the reason.
func (q *queue) hold(id, reason string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.IndexFunc(q.waiting, func(e *entry) bool { return e.id == id }); i >= 0 {
		q.waiting[i].Warnings = append(slices.Clip(q.waiting[i].Warnings), reason)
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
}

// advance notes a running job's progress.
func (q *queue) advance(e *entry, percent int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e.Status, e.percent = inProgress, max(e.percent, percent)
}

// save writes a stored job's last record, before the log or a client hears of its end. It returns the size of what is kept.
func (q *queue) save(e *entry, last record) (bytes int64, err error) {
	if e.stored && !q.snapshot(e).discarded {
		if err = last.write(e.dir); err == nil { // otherwise the next server may need the uploads
			bytes = e.tidy()
		}
	}
	return bytes, err
}

// end gives a job that the workers have its last record.
func (q *queue) end(e *entry, last record, outputs []string, bytes int64, took time.Duration) {
	q.mu.Lock()
	e.stop()
	e.record, e.outputs, e.bytes, e.stop = last, outputs, bytes, nil
	q.unfinished--
	if last.Status == completed {
		q.lastTook = took
	}
	discarded := e.discarded
	q.mu.Unlock()

	if discarded {
		atomicfile.RemoveFolder(e.dir)
	}
	if !e.stored {
		close(e.done)
	}
	q.expire(time.Now())
}

// discard stops a job, and removes all of it.
func (q *queue) discard(e *entry) {
	q.mu.Lock()
	if e.discarded {
		q.mu.Unlock()
		return
	}
	e.discarded = true
	is := func(other *entry) bool { return other == e }
	q.stored, q.waiting = slices.DeleteFunc(q.stored, is), slices.DeleteFunc(q.waiting, is)
	stop := e.stop
	if stop == nil && !e.ended() {
		q.unfinished--
	}
	q.mu.Unlock()

	os.Remove(filepath.Join(e.dir, recordName))
	if stop != nil {
		stop() // end removes the folder, once nothing writes to it
	} else {
		atomicfile.RemoveFolder(e.dir)
	}
}

// expire removes the jobs that are too old, and then the oldest until the rest fit. The last to end always fits.
func (q *queue) expire(now time.Time) {
	q.mu.Lock()
	ended := slices.DeleteFunc(slices.Clone(q.stored), func(e *entry) bool { return !e.ended() })
	slices.SortStableFunc(ended, func(a, b *entry) int { return a.Ended.Compare(b.Ended) })
	var expired []*entry
	var bytes int64
	for i, e := range slices.Backward(ended) {
		bytes += e.bytes
		if newer := len(ended) - 1 - i; now.Sub(e.Ended) >= q.opt.Keep || newer >= maxEnded || newer > 0 && bytes > q.opt.KeepBytes {
			expired = append(expired, e)
		}
	}
	q.mu.Unlock()
	for _, e := range expired {
		q.discard(e)
	}
}

func (q *queue) expireUntil(ctx context.Context) {
	for ticks := time.Tick(min(max(q.opt.Keep/10, 100*time.Millisecond), time.Minute)); ; {
		select {
		case now := <-ticks:
			q.expire(now)
		case <-ctx.Done():
			return
		}
	}
}

func (q *queue) search(id string) (int, bool) {
	return slices.BinarySearchFunc(q.stored, id, func(e *entry, id string) int { return strings.Compare(e.id, id) })
}

// find returns a stored job.
func (q *queue) find(id string) (*entry, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i, found := q.search(id); found {
		return q.stored[i], nil
	}
	return nil, noSuchVideo(id)
}

func noSuchVideo(id string) *problem {
	return refuse(http.StatusNotFound, "not_found", "there is no video %.60q; it may have expired, or been deleted", id)
}

// gone explains an error in reading the result of a job that has just been discarded.
func (e *entry) gone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return noSuchVideo(e.id)
	}
	return err
}

func (q *queue) withKey(digest string) *entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.IndexFunc(q.stored, func(e *entry) bool { return e.KeyDigest == digest }); i >= 0 {
		return q.stored[i]
	}
	return nil
}

// snapshot returns a copy that needs no lock.
func (q *queue) snapshot(e *entry) entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	return *e
}

// page returns snapshots of up to n stored jobs that follow an id, which need not exist any more.
func (q *queue) page(after string, n int, newestFirst bool) (page []entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	order, direction := slices.All(q.stored), 1
	if newestFirst {
		order, direction = slices.Backward(q.stored), -1
	}
	for _, e := range order {
		if len(page) < n && (after == "" || strings.Compare(e.id, after) == direction) {
			page = append(page, *e)
		}
	}
	return page
}

func (q *queue) unfinishedJobs() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.unfinished
}

func (q *queue) storedBytes() (bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.stored {
		bytes += e.bytes
	}
	return bytes
}

// retryAfter returns the seconds until a place should be free: those of the last job, but
// a minute at most, since OpenAI's clients do not wait for longer.
func (q *queue) retryAfter() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return min(int(q.lastTook/time.Second)+1, 60)
}
