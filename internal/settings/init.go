package settings

import "cmp"

// Init returns the picture or the clip that the job starts from instead of pure noise, and its key. The path is empty if there is none.
func (s Settings) Init() (key, path string) {
	if s.InitVideo != "" {
		return "init-video", s.InitVideo
	}
	return "init-image", s.InitImage
}

// HasInit reports whether the job starts from a picture or a clip.
func (s Settings) HasInit() bool { return s.InitImage != "" || s.InitVideo != "" }

// settleInit lets an init choose the size, and drops the defaults that mean nothing without one.
func (s *Settings) settleInit() {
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

// ForLength returns s with as many frames as an init video has, down to 4k+1, if it needs that.
func (s Settings) ForLength(frames int) Settings {
	if s.NeedsLength() && frames > frameUnit {
		s.Frames = frames - (frames-1)%frameUnit
	}
	return s
}

func (s Settings) checkInit() error {
	for _, key := range []string{"image-width", "image-height"} {
		if s.HasInit() && s.chosen(key) {
			return s.Errorf(key, "has no meaning with --init-video, whose first frame is redrawn at the clip's size; remove it")
		}
	}
	for _, key := range []string{"video-start", "video-end"} {
		if s.Task == Text2World && !s.HasInit() && s.chosen(key) && s.VideoStart+s.VideoEnd > 0 {
			return s.Errorf(key, "is a time in a video, and this job has none; add --init-video, or remove it")
		}
	}
	switch {
	case !s.HasInit() && s.Strength != 0:
		return s.Errorf("strength", "says how much of --init-image or --init-video is redrawn; give one of them, or remove it")
	case !s.HasInit() && s.Task == Txt2Img && s.Fit != "" && s.chosen("fit"):
		return s.Errorf("fit", "says how --init-image is brought to size; give one, or remove it")
	case s.HasInit() && s.Brightness != 0 && s.Image == "" && s.Video == "":
		return s.Errorf("brightness", "changes --image or --video, and this job has neither; remove it")
	}
	return nil
}
