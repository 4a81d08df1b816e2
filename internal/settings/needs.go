package settings

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// A need is what a job must have for a key to have any effect. [Unused] refuses a flag whose need no job meets.
type need struct {
	met     func(*Settings) bool
	refusal string // it follows the key's name
	// everywhere refuses the key in a config file or a row too. Those may otherwise hold
	// what only some of their jobs use, as a column of scales does beside a column of adapters.
	everywhere bool
}

func (n *need) addTo(k *Key) { k.needs = append(k.needs, n) }

var (
	needsInit = &need{(*Settings).HasInit, "says how much of --init-image or --init-video is redrawn; give one of them, or remove it", true}

	needsPicture = &need{func(s *Settings) bool { return s.Task != Txt2Img || s.HasInit() },
		"says how --init-image is brought to size; give one, or remove it", true}

	needsMovie = &need{met: func(s *Settings) bool {
		return s.Output == "" || slices.Contains([]string{".mp4", ".webm"}, strings.ToLower(filepath.Ext(s.Output)))
	}, refusal: "is for an MP4 or a WebM; remove it"}

	needsAnyInput = &need{met: func(s *Settings) bool { return s.Task != Text2World || s.HasInit() || s.TwoStage() },
		refusal: "says how an input is brought to size, and this job has none; remove it"}

	needsFitOfActions = &need{met: func(s *Settings) bool { return s.Task != Action || s.Fit == Crop || s.Fit == Stretch },
		refusal: "can only be crop or stretch in gen action"}

	needsGuidance = &need{met: func(s *Settings) bool { return s.Guided() || s.Given("guidance-scale") },
		refusal: "is for the negative prompt, and this job runs without guidance; remove it"}

	needsEmptyNegative = &need{met: func(s *Settings) bool {
		return s.NegativePrompt == "" || slices.Contains(s.NegativePrompts, "") || s.TwoStage() && s.First.NegativePrompt == ""
	}, refusal: `is for an empty negative prompt, and this job's has text; remove it, or add --negative-prompt ""`}

	needsAnyVideo = &need{func(s *Settings) bool { return s.Video != "" || s.InitVideo != "" || s.Task == Transfer },
		"is a time in a video, and this job has none; give one, or remove it", true}

	needsVideoToContinue = &need{(*Settings).continuesVideo, "is a part of a video, but the input is an image; remove it", true}

	needsContext = &need{func(s *Settings) bool { return s.Image != "" || s.Video != "" },
		"changes --image or --video, and this job has neither; remove it", true}

	needsFirstFrameSize = &need{func(s *Settings) bool { return !s.HasInit() },
		"has no meaning with --init-video, whose first frame is redrawn at the clip's size; remove it", true}

	needsVideo = &need{met: func(s *Settings) bool { return s.Video != "" || s.Task == Transfer },
		refusal: "is for --video, and there is none; give one, or remove it"}

	needsInput = &need{met: func(s *Settings) bool { return s.Image != "" || s.Video != "" || s.Task == Transfer },
		refusal: "is for --image or --video, and there is neither; remove it"}

	needsVideoEnd = &need{met: func(s *Settings) bool { return s.Video != "" && s.TimeWindow.Count == 0 },
		refusal: "chooses an end of --video, and there is none, or a time window has chosen the frames; remove it"}

	needsSeveralFrames = &need{met: func(s *Settings) bool {
		return s.continuesVideo() || s.CondFrames == 1 || s.Frames > s.ChunkFrames || s.NeedsLength() || s.Task == Transfer && !s.Given("num-frames")
	}, refusal: "is for --video, or for a clip of several chunks, and there is neither; remove it"}

	needsContextFrames = &need{met: func(s *Settings) bool {
		return s.InputFrames() > 0 || s.Frames > s.ChunkFrames || s.NeedsLength() || s.Task == Transfer
	}, refusal: "is for context frames, and this job has none; remove it"}

	needsClip = &need{met: func(s *Settings) bool { return s.Task != Txt2Img && s.Task != Action },
		refusal: "has no effect on the prompt of a picture or of actions; remove it"}

	needsFreeSide = &need{met: func(s *Settings) bool {
		if s.Task == Action {
			return !s.Given("canvas-width") || !s.Given("canvas-height")
		}
		return s.givenSize.X == 0 || s.givenSize.Y == 0
	}, refusal: "has nothing to choose, since the width and the height are both given; remove it, or one of them"}

	needsSource = &need{func(s *Settings) bool { return s.HasInit() || s.Task == Transfer },
		"is for --init-image, --init-video or gen transfer; give one of them, or remove it", true}

	needsSourceClip = &need{func(s *Settings) bool { return s.InitVideo != "" || s.Task == Transfer },
		"is for --init-video or gen transfer; give one of them, or remove it", true}

	needsMask = &need{met: func(s *Settings) bool { return s.Mask != "" }, refusal: "is for --mask, and there is none; remove it"}

	needsStartFrame = &need{met: func(s *Settings) bool { return s.Video != "" && s.Mode != Inverse },
		refusal: "chooses the frame of --video that --mode forward or policy starts from; remove it"}

	needsLoRA = &need{met: func(s *Settings) bool { return len(s.LoRAs) > 0 },
		refusal: "is for adapters, and there is none; give one with --lora, or remove it"}

	needsInt8 = &need{met: func(s *Settings) bool { return s.Quantize == Int8 }, refusal: "is for --quantize int8; give that, or remove it"}

	needsHub = &need{met: func(s *Settings) bool {
		if named := FindPreset(s.Model); named != nil {
			return !named[s.Task.ModelTask()].BuiltIn
		}
		return !exists(s.Model)
	}, refusal: "chooses a version on the hub, but --model is a folder or is built in; remove it"}

	needsEuler = &need{met: func(s *Settings) bool { return s.Sampler == Euler && s.Schedule == "" },
		refusal: "is for --sampler euler with no --schedule; remove it"}
)

// needsControl is the need for a control of some kind.
func needsControl(kind string) *need {
	return &need{func(s *Settings) bool {
		return slices.ContainsFunc(s.ControlTexts, func(text string) bool { return strings.HasPrefix(text, kind) })
	}, "is for --control " + kind + ", and this job has none; remove it", true}
}

// needsComputed is the need for a control that is computed from --video, and not read from a file.
func needsComputed(kind string) *need {
	return &need{met: func(s *Settings) bool { return slices.Contains(s.ControlTexts, kind) },
		refusal: "is for --control " + kind + " with no file, and this job has none; remove it"}
}

// unmet returns the first of a key's needs that the job does not meet, or nil. A zero value asks for nothing.
func (s *Settings) unmet(key Key) *need {
	i := slices.IndexFunc(key.needs, func(n *need) bool { return !n.met(s) })
	if i < 0 {
		return nil
	}
	zero := false
	s.withKeys(func(keys map[string]*Key) { zero = keys[key.Name].isZero() })
	if dropped := s.Origin(key.Name).Shared && key.needs[i].everywhere; zero && !dropped { // resolving zeroes such a default
		return nil
	}
	return key.needs[i]
}

// checkNeeds refuses a key that was meant for this job, if the job cannot use it.
func (s *Settings) checkNeeds() error {
	for _, layer := range s.layers {
		for _, e := range layer {
			if e.Origin.BuiltIn || e.Origin.Recorded || e.Origin.Shared {
				continue
			}
			key, _ := Find(e.Key)
			if n := s.unmet(key); n != nil && n.everywhere {
				return e.Errorf("%s", n.refusal)
			}
		}
	}
	return nil
}

// CheckUsed refuses the flags that a run of this one job cannot use.
func (s Settings) CheckUsed(flags Layer) error {
	u := NewUnused(flags)
	u.Add(s)
	return u.Err()
}

// CheckUsedByModel is [Settings.CheckUsed] for a server, which knows its model and none of its jobs yet.
func (s Settings) CheckUsedByModel(flags Layer) error {
	return s.CheckUsed(slices.DeleteFunc(slices.Clone(flags), func(e Entry) bool {
		key, _ := Find(e.Key)
		return !slices.Contains(key.needs, needsLoRA) && !slices.Contains(key.needs, needsHub)
	}))
}

// Unused finds the flags that no job of a run can use.
type Unused struct {
	flags   []Key
	refusal map[string]string
}

// NewUnused begins with all of a run's flags.
func NewUnused(flags Layer) *Unused {
	u := &Unused{refusal: map[string]string{}}
	for _, e := range flags {
		if key, known := Find(e.Key); known && (key.Tasks != nil || key.needs != nil) {
			u.flags = append(u.flags, key)
		}
	}
	return u
}

// Add notes the flags that a job can use.
func (u *Unused) Add(s Settings) {
	u.flags = slices.DeleteFunc(u.flags, func(key Key) bool {
		if !key.Applies(s.Task) {
			return false
		}
		n := s.unmet(key)
		if n != nil {
			u.refusal[key.Name] = n.refusal
		}
		return n == nil
	})
}

// Err returns a usage error for each flag that is left.
func (u *Unused) Err() error {
	var errs []error
	for _, key := range u.flags {
		refusal, applies := u.refusal[key.Name]
		if !applies && key.Tasks != nil {
			refusal = "is for gen " + string(key.Tasks[0]) + ", and no job here has that task; remove it"
		}
		errs = append(errs, Origin{}.errorf(key.Name, "%s", refusal))
	}
	return errors.Join(errs...)
}
