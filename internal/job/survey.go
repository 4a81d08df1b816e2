package job

import (
	"context"
	"image"
	"os"
	"slices"

	"cosmos/internal/settings"
)

// A Survey learns from inputs what a plan needs before their frames are read. It remembers the last source, since
// a row's jobs come together. It learns nothing of an input that cannot be read, and the job that reads it says why.
type Survey struct {
	shapeOf, windowsOf Source
	shape              image.Point
	firsts             []int // for each time window, the first that has the same frames
}

// Sized returns s with the size that its input gives it.
func (v *Survey) Sized(ctx context.Context, s settings.Settings) settings.Settings {
	if measured, err := Measure(ctx, s); s.Task.Steered() && err == nil {
		return measured
	}
	source := SourceOf(s)
	if !s.NeedsShape() || source != v.shapeOf && !source.rereadable() {
		return s
	}
	if source != v.shapeOf {
		v.shapeOf = source
		v.shape, _ = source.Size(ctx)
	}
	return s.ForShape(v.shape)
}

// FirstWindow returns the first time window that has the same frames as the job's. That is
// the job's own, unless the video is too short for so many windows.
func (v *Survey) FirstWindow(ctx context.Context, s settings.Settings) int {
	if source := SourceOf(s); source != v.windowsOf {
		v.windowsOf, v.firsts = source, source.firstWindows(ctx)
	}
	if v.firsts == nil {
		return s.TimeWindow.Index
	}
	return v.firsts[s.TimeWindow.Index]
}

func (src Source) firstWindows(ctx context.Context) []int {
	if src.windows < 2 || !src.rereadable() {
		return nil
	}
	sequence, err := src.Open(ctx)
	if err != nil {
		return nil
	}
	defer sequence.Close()
	if sequence.Len() < src.frames {
		return nil
	}
	firsts := make([]int, src.windows)
	for i := 1; i < len(firsts); i++ {
		firsts[i] = i
		if slices.Equal(src.indices(sequence, i), src.indices(sequence, i-1)) {
			firsts[i] = firsts[i-1]
		}
	}
	return firsts
}

// rereadable reports whether the source is a file or a folder. A pipe gives its bytes only once.
func (src Source) rereadable() bool {
	info, err := os.Stat(src.Path)
	return err == nil && (info.Mode().IsRegular() || info.IsDir())
}
