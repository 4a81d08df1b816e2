package job

import (
	"errors"

	"cosmos/internal/job/resume"
	"cosmos/internal/sys/lock"
)

// lockPath names the hidden file beside the output that is there while a process has the job.
func (j Job) lockPath() string { return resume.Path(j.Output) + ".lock" }

// claim locks a job, and reviews it again if its files have changed: another process may have made it since the round began.
// A job whose folder takes no lock goes on without one, since at worst two processes make it.
func (r *run) claim(t *turn) (err error) {
	ctx := r.contextOf(t)
	switch {
	case t.Unnamed: // it takes a free name
		return nil
	case t.spec.request.Command != nil:
		t.unlock, err = lock.Retry(ctx, lock.Claim, t.lockPath(), func() { r.env.Observer.Note("waiting for another process that is making " + t.Output) })
	default:
		t.unlock, err = lock.Claim(ctx, t.lockPath())
	}
	if errors.Is(err, lock.ErrHeld) {
		t.Status, t.Differs, t.Result = Running, nil, Result{}
	} else if stampOutputs(t.Job) != t.outputs && !t.spec.request.Remake {
		spec := t.spec
		spec.job = spec.job.WithEarlierSeed() // each process has drawn its own
		now := r.review(ctx, spec)
		t.Outcome, t.spec, t.outputs, t.moved, t.tokenized = now.Outcome, now.spec, now.outputs, now.moved, now.tokenized
		shareSource(t)
	}
	return ctx.Err()
}

func (t *turn) free() {
	if t.unlock != nil {
		t.unlock()
		t.unlock = nil
	}
}
