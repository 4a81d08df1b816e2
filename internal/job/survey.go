package job

import (
	"context"
	"image"
	"os"
	"slices"

	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// A Survey learns from inputs what a plan needs before their frames are read. It remembers the last source, since
// a row's jobs come together. It learns nothing of an input that cannot be read, and the job that reads it says why.
type Survey struct {
	shapeOf, windowsOf Source
	shape              image.Point
	length             int   // of the init video
	firsts             []int // for each time window, the first that has the same frames
}

// Sized returns s with the size and the length that its input gives it.
func (v *Survey) Sized(ctx context.Context, s settings.Settings) settings.Settings {
	if measured, err := Measure(ctx, s); s.Task.Steered() && err == nil {
		return measured
	}
	source := SourceOf(s)
	if !s.NeedsShape() && !s.NeedsLength() {
		return s
	}
	if source != v.shapeOf {
		v.shapeOf, v.shape, v.length = source, image.Point{}, 0
		lead := source.Selection
		if lead.Path == "" {
			lead = source.init
		}
		if s.NeedsShape() && rereadable(lead.Path) {
			v.shape, _ = lead.Size(ctx)
		}
		if s.NeedsLength() && rereadable(source.init.Path) {
			v.length = lengthOf(ctx, source.init)
		}
	}
	return s.ForShape(v.shape).ForLength(v.length)
}

func lengthOf(ctx context.Context, selection video.Selection) int {
	sequence, err := selection.Open(ctx)
	if err != nil {
		return 0
	}
	defer sequence.Close()
	return sequence.Len()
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
func (src Source) rereadable() bool { return rereadable(src.Path) }

func rereadable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.Mode().IsRegular() || info.IsDir())
}
