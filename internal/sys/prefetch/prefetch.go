// Package prefetch decodes each input once, in the background, and hands out its
// variants in batches.
package prefetch

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
)

// Options say how variants are held and handed out.
type Options struct {
	// CacheSize is how many variants may wait, besides those of the input being loaded.
	CacheSize int
	// BatchSize is the length of every batch but the last. It is at least 1.
	BatchSize int
	// Shuffle, if set, draws each variant at random from a pool of CacheSize more.
	// The order depends on nothing else, however fast the inputs load.
	Shuffle *rand.Rand
}

// Batches calls load on each input in turn, on another goroutine, and yields all the
// variants that it returns. The first error, or the end of ctx, is yielded last, after the
// full batches before it. When the loop ends, however early, load has been cancelled and has returned.
func Batches[In, V any](ctx context.Context, inputs iter.Seq[In], load func(context.Context, In) ([]V, error), opt Options) iter.Seq2[[]V, error] {
	return func(yield func([]V, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		cache := make(chan V, opt.CacheSize)
		var failure error // may be read once the cache is closed
		go func() {
			defer close(cache)
			failure = fill(ctx, cache, inputs, load)
		}()
		defer func() {
			cancel()
			for range cache { //nolint:revive // waits for the goroutine
			}
		}()

		var batch []V
		for variant := range draw(cache, opt) {
			if err := ctx.Err(); err != nil {
				yield(nil, err)
				return
			}
			batch = append(batch, variant)
			if len(batch) == opt.BatchSize {
				if !yield(batch, nil) {
					return
				}
				batch = nil
			}
		}
		if failure != nil {
			yield(nil, failure)
		} else if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}

func fill[In, V any](ctx context.Context, cache chan<- V, inputs iter.Seq[In], load func(context.Context, In) ([]V, error)) error {
	for input := range inputs {
		if err := ctx.Err(); err != nil {
			return err
		}
		variants, err := load(ctx, input)
		if err != nil {
			return err
		}
		for _, variant := range variants {
			select {
			case cache <- variant:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// draw yields what comes through the cache, in order or shuffled.
func draw[V any](cache <-chan V, opt Options) iter.Seq[V] {
	return func(yield func(V) bool) {
		var pool []V
		take := func() bool {
			i := 0
			if opt.Shuffle != nil {
				i = opt.Shuffle.IntN(len(pool))
			}
			variant := pool[i]
			pool = slices.Delete(pool, i, i+1)
			return yield(variant)
		}
		for variant := range cache {
			pool = append(pool, variant)
			if (opt.Shuffle == nil || len(pool) >= opt.CacheSize) && !take() {
				return
			}
		}
		for len(pool) > 0 {
			if !take() {
				return
			}
		}
	}
}
