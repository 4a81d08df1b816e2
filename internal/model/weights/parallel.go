package weights

import (
	"cmp"
	"sync"
	"sync/atomic"

	"cosmos/internal/sys/cores"
	"cosmos/internal/sys/mapped"
)

// inParallel covers [0, n) with calls of work on ranges of at most chunk. 0 threads means all that are allowed.
func inParallel(threads, n, chunk int, work func(from, to int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(cmp.Or(threads, cores.Allowed), (n+chunk-1)/chunk) {
		workers.Go(func() {
			defer mapped.Guard(nil)() // the Source's Check reports it
			for {
				from := int(next.Add(1)-1) * chunk
				if from >= n {
					return
				}
				work(from, min(from+chunk, n))
			}
		})
	}
	workers.Wait()
}
