package batch

import (
	"cmp"
	"context"
	"sync"

	"cosmos/internal/job"
	"cosmos/internal/job/ledger"
)

// reviewsAtOnce is above the number of cores, since each may wait for a network disk, and for ffmpeg.
const reviewsAtOnce = 8

func reviewAll(ctx context.Context, jobs []Job, review func(context.Context, job.Job) job.Review) []job.Review {
	reviews := make([]job.Review, len(jobs))
	var running sync.WaitGroup
	for i := range jobs {
		if jobs[i].unmade {
			reviews[i].Action = job.New
		} else {
			running.Go(func() { reviews[i] = review(ctx, jobs[i].Job) })
		}
	}
	running.Wait()
	return reviews
}

// Preview is [Plan.Each], with what a run would do with each job. The error of one that is skipped is [ErrRejected], or nil.
func (p *Plan) Preview(ctx context.Context, preview *job.Preview, do func(Job, job.Review) error) error {
	var waiting []Job
	var survey job.Survey
	var glancer job.Glancer
	var rejects ledger.Rejects
	outputs := newLocator(p.home)
	flush := func() error {
		for i, review := range reviewAll(ctx, waiting, preview.Review) {
			rejected, err := rejects.Has(outputs.full(waiting[i].Output))
			switch fault := waiting[i].origin.fault; {
			case err != nil || ctx.Err() != nil:
				return cmp.Or(err, ctx.Err())
			case rejected:
				review = job.Review{Action: job.Skip, Err: ErrRejected}
			case fault != nil:
				review = job.Review{Action: job.Fail, Err: fault}
			}
			if err := do(waiting[i], review); err != nil {
				return err
			}
		}
		waiting = waiting[:0]
		return nil
	}
	defer p.removeScratch()
	err := p.Each(func(j Job) error {
		j = p.prepared(ctx, j)
		if j.Settings, j.unmade = glancer.Sized(j.Job); !j.unmade {
			j = j.surveyed(ctx, &survey)
		}
		waiting = append(waiting, j)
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
