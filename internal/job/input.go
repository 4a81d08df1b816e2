package job

import (
	"context"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
)

// An Input is what a job has read.
type Input = input.Input

// The functions of package input, for the callers that have yet to use them from there.
var (
	Measure     = input.Measure
	ReadInput   = input.ReadOne
	SourceOf    = input.SourceOf
	SameVariant = input.SameVariant
	Fit         = input.Fit
	digest      = Input.Digest
)

// ReadInputs is [input.Read].
func ReadInputs(ctx context.Context, jobs []settings.Settings) ([]Input, error) {
	return input.Read(ctx, jobs...)
}
