package job

import (
	"cmp"

	"cosmos/internal/settings"
	"cosmos/internal/video"
)

// A Glancer does a [Survey]'s work from a file's header alone, for the new jobs of a dry run. It remembers the last file.
type Glancer struct {
	path   string
	glance video.Glance
	ok     bool
}

// Sized returns a job's settings with the size that its input gives it. It returns false if the job needs
// a survey: it has files to be compared with, its input is of a rarer format, or its time window may have a twin.
func (g *Glancer) Sized(j Job) (settings.Settings, bool) {
	if j.Task != settings.Video2World || !j.NeedsShape() && j.TimeWindow.Count < 2 {
		return j.Settings, false
	}
	if path := cmp.Or(j.Image, j.Video); path != g.path {
		g.path = path
		g.glance, g.ok = video.GlanceAt(path)
	}
	if !g.ok || j.hasFiles() || j.TimeWindow.Count > 1 && g.glance.Size.X > 0 && !g.holdsWindows(j.Settings) {
		return j.Settings, false
	}
	return j.ForShape(g.glance.Size), true
}

// holdsWindows reports whether the video has frames to spare after giving each time window its own.
func (g *Glancer) holdsWindows(s settings.Settings) bool {
	seconds := min(cmp.Or(s.VideoEnd, g.glance.Seconds), g.glance.Seconds) - s.VideoStart
	return seconds*min(g.glance.Rate, s.FPS) > float64(s.CondFrames+s.TimeWindow.Count+1)
}
