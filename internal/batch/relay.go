package batch

import "cmp"

// relay is produce(consume), but with consume on a goroutine of its own and a little behind.
// An error of consume is about an earlier item than one of produce, and so comes first.
func relay[T any](produce func(func(T) error) error, consume func(T) error) error {
	const chunkSize = 256 // repays waking a thread
	var failure error
	chunks, stopped := make(chan []T, 2), make(chan struct{})
	go func() {
		defer close(stopped)
		for chunk := range chunks {
			for _, item := range chunk {
				if failure = consume(item); failure != nil {
					return
				}
			}
		}
	}()

	var chunk []T
	send := func() error {
		select {
		case chunks <- chunk:
			chunk = make([]T, 0, chunkSize)
			return nil
		case <-stopped:
			return failure
		}
	}
	err := produce(func(item T) error {
		chunk = append(chunk, item)
		if len(chunk) < chunkSize {
			return nil
		}
		return send()
	})
	_ = send() // its error is failure
	close(chunks)
	<-stopped
	return cmp.Or(failure, err)
}
