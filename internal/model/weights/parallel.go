package weights

import (
	"cmp"

	"golang.org/x/sync/errgroup"

	"cosmos/internal/sys/cores"
	"cosmos/internal/sys/mapped"
)

// inParallel covers [0, n) with calls of work on ranges of at most chunk. 0 threads means all that are allowed.
func inParallel(threads, n, chunk int, work func(from, to int)) {
	var workers errgroup.Group
	workers.SetLimit(cmp.Or(threads, cores.Allowed))
	for from := 0; from < n; from += chunk {
		workers.Go(func() error {
			defer mapped.Guard(nil)() // the Source's Check reports it
			work(from, min(from+chunk, n))
			return nil
		})
	}
	_ = workers.Wait()
}
