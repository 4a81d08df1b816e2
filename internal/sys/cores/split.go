package cores

import (
	"sync"
	"sync/atomic"
)

const (
	pieceValues = 1 << 16 // about 50 µs of a simple loop
	leastPieces = 4       // for each thread, since waking one takes about as long as a piece
	mostThreads = 8       // more would only wait for the memory
)

// Split covers the indices [0, n) with calls of work, on several threads if there is enough of it. Each index stands for so many values.
// Threads take pieces as they become free, so one that the system is slow to run holds nothing up.
func Split(n, values int, work func(from, to int)) {
	step := max(pieceValues/max(values, 1), 1)
	pieces := (n + step - 1) / step
	var taken atomic.Int64
	var left sync.WaitGroup
	left.Add(pieces)
	takePieces := func() {
		for i := int(taken.Add(1)); i <= pieces; i = int(taken.Add(1)) {
			work((i-1)*step, min(i*step, n))
			left.Done()
		}
	}
	for range min(Allowed, mostThreads, pieces/leastPieces) - 1 {
		go takePieces()
	}
	takePieces()
	left.Wait()
}
