package batch

import (
	"context"
	"fmt"
	"strings"

	"cosmos/internal/job"
)

// surveyed returns a job with the size that its input gives it, and with its twin if it has one.
func (j Job) surveyed(ctx context.Context, survey *job.Survey) Job {
	j.Settings = survey.Sized(ctx, j.Settings)
	if j.oneOfWindows {
		if first := survey.FirstWindow(ctx, j.Settings); first != j.TimeWindow.Index {
			at := strings.LastIndex(j.Output, windowSuffix(j.TimeWindow.Index))
			j.Twin = j.Output[:at] + windowSuffix(first) + j.Output[at+len(windowSuffix(j.TimeWindow.Index)):]
		}
	}
	return j
}

func windowSuffix(index int) string { return fmt.Sprint("-w", index) }

// twinResult is the result of a job that is not made, because its twin is the same clip.
func (j Job) twinResult() job.Result {
	return job.Result{Output: j.Twin, Warnings: []string{fmt.Sprintf(
		"%s is too short for %d different windows, so window %d is not made: it would be the same as %s", j.Video, j.TimeWindow.Count, j.TimeWindow.Index, j.Twin)}}
}
