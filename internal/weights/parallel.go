package weights

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// inParallel covers [0, n) with calls of work on ranges of at most chunk, on every processor.
func inParallel(n, chunk int, work func(from, to int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), (n+chunk-1)/chunk) {
		workers.Go(func() {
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
