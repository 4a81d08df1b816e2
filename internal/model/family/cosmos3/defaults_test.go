package cosmos3_test

import (
	"cmp"
	"fmt"
	"testing"
)

func TestDefaultsFollowTheTransformerAndTheRecipe(t *testing.T) {
	readCases(t)
	const picture, clip = "frames/f4.png", "frames"
	for _, c := range []struct {
		job  testCase
		want string // resolution, frames, context frames and fit
	}{
		{testCase{"model": "edge", "task": "video2world", "image": picture}, "480 121 1 crop"},
		{testCase{"model": "edge", "task": "video2world", "image": picture, "recipe": "diffusers"}, "480 121 1 crop"},
		{testCase{"model": "edge", "task": "video2world", "image": picture, "preset": "cosmos3-nano"}, "720 189 5 crop"},
		{testCase{"model": "edge", "task": "video2world", "video": clip}, "720 189 5 crop"},
		{testCase{"model": "edge", "task": "action", "image": picture, "mode": "policy", "domain": "pusht"}, "256 17 1 crop"},
		{testCase{"model": "nano", "task": "video2world", "image": picture}, "720 189 5 crop"},
		{testCase{"model": "nano", "task": "video2world", "video": clip, "recipe": "diffusers"}, "720 189 5 stretch"},
	} {
		c.job["prompt"] = "A robot."
		s, err := c.job.resolve(t)
		if got := fmt.Sprintf("%s %d %d %s", s.Resolution, s.Frames, s.CondFrames, cmp.Or(s.Fit, "stretch")); err != nil || got != c.want {
			t.Errorf("%v gives %s (%v), want %s", c.job, got, err, c.want)
		}
	}
}

func TestEdgeHasTheSettingsOfItsCard(t *testing.T) {
	readCases(t)
	for _, c := range []struct {
		job       testCase
		now, once string // size, steps, guidance and shift
	}{
		{testCase{"task": "video2world", "image": "frames/f4.png"}, "736x544 20 6 12", "736x544 35 6 10"},
		{testCase{"task": "text2world", "steps": 20}, "832x480 20 6 12", "832x480 20 6 10"},
		{testCase{"task": "txt2img"}, "640x640 50 4 3", "960x960 50 4 3"},
		{testCase{"task": "txt2img", "aspect": "16:9"}, "832x480 50 4 3", "1280x720 50 4 3"},
		{testCase{"task": "action", "image": "frames/f4.png", "mode": "policy", "domain": "pusht"}, "48x32 30 1 10", "48x32 30 1 10"},
	} {
		c.job["prompt"], c.job["model"] = "A robot.", "edge"
		now, err := c.job.resolve(t)
		for version, want := range map[int]string{3: c.now, 2: c.once} {
			s := now.WithDefaults(version)
			if got := fmt.Sprintf("%dx%d %d %g %g", s.Width, s.Height, s.Steps, s.Guidance, s.FlowShift); err != nil || got != want {
				t.Errorf("%v gives %s (%v) in version %d, want %s", c.job, got, err, version, want)
			}
		}
	}
}
