package job

import (
	"context"

	"cosmos/internal/job/input"
	"cosmos/internal/settings"
)

// A Survey learns from inputs what a plan needs before their frames are read. It remembers the last source, since
// a row's jobs come together. It learns nothing of an input that cannot be read, and the job that reads it says why.
type Survey struct {
	windowsOf input.Source
	firsts    []int // for each time window, the first that has the same frames
}

// Sized returns s with the size and the length that its input gives it.
func (*Survey) Sized(ctx context.Context, s settings.Settings) settings.Settings {
	if measured, err := input.Measure(ctx, s); err == nil {
		return measured
	}
	return s
}

// FirstWindow returns the first time window that has the same frames as the job's.
func (v *Survey) FirstWindow(ctx context.Context, s settings.Settings) int {
	if source := input.SourceOf(s); source != v.windowsOf {
		v.windowsOf, v.firsts = source, input.FirstWindows(ctx, s)
	}
	if v.firsts == nil {
		return s.TimeWindow.Index
	}
	return v.firsts[s.TimeWindow.Index]
}
