package cpu

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"cosmos/internal/ml/backend/host"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/sys/mapped"
)

// A team shares out tasks among threads, and keeps their working memory between operators.
type team struct {
	workers []worker
	current atomic.Pointer[round]
	shared  store // packed factors that all workers read
	derived store // weights that are made from others
	widened store // a quantized weight, for the product at hand
}

// A worker is one thread's working memory.
type worker struct {
	factor, sums, scores, state, rows store
	awake                             atomic.Bool
	yielded                           time.Time
}

// mayGoOn reports whether ctx is still live, and now and then yields. When a goroutine in C has not yielded for 10 ms,
// Go's monitor takes its processor and goes back to waking every 20 µs, each time in a worker's way.
func (w *worker) mayGoOn(ctx context.Context) bool {
	if time.Since(w.yielded) > 5*time.Millisecond {
		runtime.Gosched()
		w.yielded = time.Now()
	}
	return ctx.Err() == nil
}

// A store is memory that grows to the largest size asked of it.
type store struct{ data []byte }

// take returns the store's memory, with whatever it held.
func (s *store) take(bytes int) []byte {
	if len(s.data) < bytes {
		s.data = host.Workspace(bytes)
	}
	return s.data[:bytes]
}

// allowedThreads also gives Go's scheduler two processors to spare. With none idle, it takes one away
// from every call into C and wakes a thread to mind it, which costs the kernels several per cent.
var allowedThreads = sync.OnceValue(func() int { return runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2) })

func newTeam(threads int) *team { return &team{workers: make([]worker, threads)} }

// A round is one call of parallel.
type round struct {
	ctx         context.Context
	do          func(w *worker, task int)
	tasks       int64
	taken, done atomic.Int64
	finished    chan struct{}
}

func (r *round) work(w *worker) {
	for task := r.taken.Add(1) - 1; task < r.tasks; task = r.taken.Add(1) - 1 {
		if w.mayGoOn(r.ctx) {
			r.run(w, int(task))
		}
		if r.done.Add(1) == r.tasks {
			close(r.finished)
		}
	}
}

// run does one task. If the weights' file is cut under it, the task ends, and the session finds out from the file.
func (r *round) run(w *worker, task int) {
	defer mapped.Guard(nil)()
	r.do(w, task)
}

// parallel calls do for each of a number of tasks, until ctx ends.
func (t *team) parallel(ctx context.Context, tasks int, do func(w *worker, task int)) error {
	if tasks <= 1 {
		for task := range tasks {
			do(&t.workers[0], task)
		}
		return ctx.Err()
	}
	r := &round{ctx: ctx, do: do, tasks: int64(tasks), finished: make(chan struct{})}
	t.current.Store(r)
	for i := 1; i < min(tasks, len(t.workers)); i++ {
		if w := &t.workers[i]; w.awake.CompareAndSwap(false, true) {
			go t.help(w)
		}
	}
	r.work(&t.workers[0])
	linger(func() bool { return r.done.Load() == r.tasks })
	<-r.finished
	return ctx.Err()
}

// help works on each round until none comes. One that begins just as it leaves has a thread less.
func (t *team) help(w *worker) {
	defer w.awake.Store(false)
	for last := (*round)(nil); linger(func() bool { return t.current.Load() != last }); {
		last = t.current.Load()
		last.work(w)
	}
}

// linger waits a moment for something without sleeping, since a thread can take longer to wake than an operator to run.
func linger(ready func() bool) bool {
	for start := time.Now(); !ready(); runtime.Gosched() {
		if time.Since(start) > 2*time.Millisecond {
			return false
		}
	}
	return true
}

// grain is the number of elements that repays waking a thread for light work.
const grain = 1 << 16

// rows shares out count rows of the given width.
func (t *team) rows(ctx context.Context, count, width int, do func(rows span)) error {
	pieces := evenSplit(count, grain/width, 1)
	return t.parallel(ctx, pieces.count(), func(_ *worker, i int) { do(pieces.piece(i)) })
}

// elements shares out the elements of out.
func (t *team) elements(ctx context.Context, out tensor.Tensor, do func(at span)) error {
	return t.rows(ctx, out.Shape.Len(), 1, do)
}

// share returns the size of the pieces that gives every thread some of length indices,
// when each piece is already one of ways tasks.
func (t *team) share(length, ways int) int {
	const tasksPerThread = 4 // evens out threads of unequal speed
	return ceilDiv(length, ceilDiv(tasksPerThread*len(t.workers), ways))
}

// taper cuts length indices into pieces that shrink from most to least, in multiples of unit, so that
// the threads end together. Each piece is ways tasks.
func (t *team) taper(length, ways, most, least, unit int) (pieces []span) {
	for from := 0; from < length; from = pieces[len(pieces)-1].to {
		size := roundUp(min(max((length-from)*ways/(len(t.workers)+1), least), most), unit)
		pieces = append(pieces, span{from, min(from+size, length)})
	}
	return pieces
}
