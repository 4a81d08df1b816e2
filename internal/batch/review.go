package batch

import (
	"context"
	"sync"

	"cosmos/internal/job"
)

// reviewsAtOnce is above the number of cores, since each may wait for a network disk, and for ffmpeg.
const reviewsAtOnce = 8

func reviewAll(ctx context.Context, jobs []Job, review func(context.Context, job.Job) job.Review) []job.Review {
	reviews := make([]job.Review, len(jobs))
	var running sync.WaitGroup
	for i := range jobs {
		running.Go(func() { reviews[i] = review(ctx, jobs[i].Job) })
	}
	running.Wait()
	return reviews
}

// Preview is [Plan.Each], with what a run would do with each job.
func (p *Plan) Preview(ctx context.Context, preview *job.Preview, do func(Job, job.Review) error) error {
	var waiting []Job
	var survey job.Survey
	flush := func() error {
		for i, review := range reviewAll(ctx, waiting, preview.Review) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := do(waiting[i], review); err != nil {
				return err
			}
		}
		waiting = waiting[:0]
		return nil
	}
	err := p.Each(func(j Job) error {
		waiting = append(waiting, j.surveyed(ctx, &survey))
		if len(waiting) < reviewsAtOnce {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
