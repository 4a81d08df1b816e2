package job

import (
	"image"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/pipeline"
)

// A queue is a sink that feeds another on its own goroutine, so that the device need not wait for the disk.
// An error of that sink's is returned by a later call.
type queue struct {
	sink    pipeline.Sink
	work    chan func() error
	stopped chan struct{}
	err     error // may be read once stopped is closed
}

func newQueue(sink pipeline.Sink, backlog int) *queue {
	q := &queue{sink: sink, work: make(chan func() error, backlog), stopped: make(chan struct{})}
	go func() {
		defer close(q.stopped)
		for do := range q.work {
			if q.err = try(do); q.err != nil {
				return
			}
		}
	}()
	return q
}

func (q *queue) Latents(latents tensor.Tensor) error {
	return q.add(func() error { return q.sink.Latents(latents) })
}

func (q *queue) Actions(actions tensor.Tensor) error {
	return q.add(func() error { return q.sink.Actions(actions) })
}

func (q *queue) Frame(frame *image.NRGBA) error {
	return q.add(func() error { return q.sink.Frame(frame) })
}

func (q *queue) add(do func() error) error {
	select {
	case q.work <- do:
		return nil
	case <-q.stopped:
		return q.err
	}
}

// drain waits for all that was added. Nothing may be added afterwards.
func (q *queue) drain() error {
	close(q.work)
	<-q.stopped
	return q.err
}
