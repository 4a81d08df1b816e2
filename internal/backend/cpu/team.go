package cpu

import (
	"context"
	"sync"
	"sync/atomic"

	"cosmos/internal/backend/host"
	"cosmos/internal/tensor"
)

// A team shares out tasks among threads, and keeps their working memory between operators.
type team struct {
	workers []worker
	shared  store // packed factors that all workers read
	derived store // weights that are made from others
}

// A worker is one thread's working memory.
type worker struct{ factor, sums, scores, state store }

// A store is memory that grows to the largest size asked of it.
type store struct{ data []byte }

// take returns the store's memory, with whatever it held.
func (s *store) take(bytes int) []byte {
	if len(s.data) < bytes {
		s.data = host.Workspace(bytes)
	}
	return s.data[:bytes]
}

func newTeam(threads int) *team { return &team{workers: make([]worker, threads)} }

// parallel calls do for each of a number of tasks, until ctx ends.
func (t *team) parallel(ctx context.Context, tasks int, do func(w *worker, task int)) error {
	var next atomic.Int64
	work := func(w *worker) {
		for task := int(next.Add(1)) - 1; task < tasks && ctx.Err() == nil; task = int(next.Add(1)) - 1 {
			do(w, task)
		}
	}
	var others sync.WaitGroup
	for i := 1; i < min(tasks, len(t.workers)); i++ {
		others.Go(func() { work(&t.workers[i]) })
	}
	work(&t.workers[0])
	others.Wait()
	return ctx.Err()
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
