// Package jobtest runs one job for a test.
package jobtest

import (
	"cmp"
	"context"
	"slices"

	"cosmos/internal/job"
	"cosmos/internal/settings"
)

// Run makes the first job of s as gen would, on an engine of its own.
func Run(ctx context.Context, env job.Environment, s settings.Settings) (job.Result, error) {
	engine := job.New(env)
	defer engine.Close()
	var outcome job.Outcome
	request := job.Request{Job: job.First(s), Remake: true, Alone: true, Command: &s, Ended: func(o job.Outcome) error { outcome = o; return nil }}
	err := engine.Run(ctx, slices.Values([][]job.Spec{engine.Plan(ctx, request)}))
	return outcome.Result, cmp.Or(outcome.Err, err)
}
