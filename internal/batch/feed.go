package batch

import (
	"context"
	"iter"

	"cosmos/internal/job"
	"cosmos/internal/sys/prefetch"
)

// A ready job has its input, and has passed the guard; or else it has the error that ends it.
type ready struct {
	Job
	input job.Input
	err   error
}

const (
	// maxVariants bounds the time windows and brightnesses that come of one decoding, and so wait in memory.
	maxVariants = 16
	// ahead is how many jobs wait after each of feed's two stages.
	ahead = 2
)

// feed yields the jobs in order, until ctx ends. One goroutine decodes ahead of the
// loop, and another checks that each job can be written and shows it to the guard.
func feed(ctx context.Context, env job.Environment, jobs []Job) iter.Seq[ready] {
	decoded := inBackground(ctx, bySource(jobs), func(ctx context.Context, jobs []Job) []ready {
		inputs, err := job.ReadInputs(ctx, settingsOf(jobs))
		all := make([]ready, len(jobs))
		for i, j := range jobs {
			j.Settings = inputs[i].Sized(j.Settings) // of a pipe, which could not be surveyed
			all[i] = ready{j, inputs[i], err}
		}
		return all
	})
	return inBackground(ctx, decoded, func(ctx context.Context, next ready) []ready {
		if next.err == nil {
			next.err = next.Check()
		}
		if next.err == nil {
			next.err = env.Screen(ctx, next.Settings, next.input)
		}
		return []ready{next}
	})
}

// inBackground is [prefetch.Batches] for a load whose errors are its jobs' own.
func inBackground[In any](ctx context.Context, inputs iter.Seq[In], load func(context.Context, In) []ready) iter.Seq[ready] {
	fallible := func(ctx context.Context, in In) ([]ready, error) { return load(ctx, in), ctx.Err() }
	return func(yield func(ready) bool) {
		for one, err := range prefetch.Batches(ctx, inputs, fallible, prefetch.Options{CacheSize: ahead, BatchSize: 1}) {
			if err != nil || !yield(one[0]) {
				return
			}
		}
	}
}

// bySource yields the runs of jobs that can share one decoding.
func bySource(jobs []Job) iter.Seq[[]Job] {
	return func(yield func([]Job) bool) {
		for rest := jobs; len(rest) > 0; {
			n := 1
			for variants := 1; n < len(rest) && job.SourceOf(rest[n].Settings) == job.SourceOf(rest[0].Settings); n++ {
				if !job.SameVariant(rest[n-1].Settings, rest[n].Settings) {
					if variants++; variants > maxVariants {
						break
					}
				}
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
