// Package wait lets a context interrupt calls that take none.
package wait

import (
	"context"

	"cosmos/internal/sys/panics"
)

// For returns the result of work, or gives up when ctx ends: reading a pipe may wait for ever.
func For[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, nothing T
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer panics.Catch(&err) // the caller could not recover from it
		result, err = work()
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nothing, ctx.Err()
	}
}
