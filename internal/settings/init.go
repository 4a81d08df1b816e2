package settings

import (
	"cmp"
	"slices"
)

// Init returns the picture or the clip that the job starts from instead of pure noise, and its key. The path is empty if there is none.
func (s Settings) Init() (key, path string) {
	if s.InitVideo != "" {
		return "init-video", s.InitVideo
	}
	return "init-image", s.InitImage
}

// HasInit reports whether the job starts from a picture or a clip.
func (s Settings) HasInit() bool { return s.InitImage != "" || s.InitVideo != "" }

// Source returns the picture or the clip that the job redraws, and its key. The path is empty if there is none.
func (s Settings) Source() (key, path string) {
	if s.Task == Transfer {
		return "video", s.Video
	}
	return s.Init()
}

// fillSource makes the result line up with its source, as far as was asked. A mask asks for that, since it keeps the source's pixels.
func (s *Settings) fillSource() {
	if s.Mask != "" && !s.Given("every-frame") {
		s.EveryFrame = s.InitVideo != "" && !s.Given("fps")
	}
	if s.Mask != "" && !s.Given("source-size") {
		s.SourceSize = !slices.ContainsFunc([]string{"width", "height", "aspect", "fit"}, s.Given)
	}
	if s.Origin("source-size").Shared {
		s.SourceSize = s.SourceSize && needsSource.met(s)
	}
	if s.Origin("every-frame").Shared {
		s.EveryFrame = s.EveryFrame && needsSourceClip.met(s)
	}
	if s.SourceSize && !s.chosen("fit") {
		s.Fit = Stretch
	}
	if s.EveryFrame && s.Task == Transfer && !s.chosen("resample") {
		s.Resample = false
	}
}

// fillInit lets an init choose the size, and drops the defaults that mean nothing without one.
func (s *Settings) fillInit() {
	if s.HasInit() {
		s.Fit = cmp.Or(s.Fit, Crop)
		if !s.Given("aspect") {
			s.Aspect = Auto
		}
		return
	}
	isDefault := func(key string) bool { return !s.Given(key) || s.Origin(key).Shared }
	if isDefault("strength") {
		s.Strength = 0
	}
	if s.Task == Txt2Img && isDefault("fit") {
		s.Fit = ""
	}
	if s.Video == "" && s.Task != Transfer && isDefault("video-start") && isDefault("video-end") {
		s.VideoStart, s.VideoEnd = 0, 0
	}
}

// NeedsLength reports whether the number of frames waits for [Settings.ForLength].
func (s Settings) NeedsLength() bool { return s.InitVideo != "" && !s.Given("num-frames") }

// ForLength returns s with as many frames as an init video has, if it needs that. Unless it takes every frame, that is rounded down to 4k+1.
func (s Settings) ForLength(frames int) Settings {
	switch {
	case !s.NeedsLength():
	case s.EveryFrame && frames > 1:
		s.Frames = frames
	case frames > frameUnit:
		s.Frames = frames - (frames-1)%frameUnit
	}
	return s
}

func (s Settings) checkSource() error {
	switch _, source := s.Source(); {
	case s.Mask != "" && source == "" && s.Task == Transfer:
		return s.Errorf("mask", "keeps the pixels of --video, and there is none; give one, or remove it")
	case s.Mask != "" && source == "":
		return s.Errorf("mask", "keeps the pixels of --init-image or --init-video; give one of them, or remove it")
	case s.SourceSize && (s.Fit == Crop || s.Fit == Pad):
		return s.Errorf("fit", "%s changes the view, so the result cannot be scaled back to the source's size; remove it, or --source-size", s.Fit)
	case s.EveryFrame && s.Task == Transfer && s.Resample:
		return s.Errorf("resample", "and --every-frame are both given; keep one")
	}
	return nil
}
