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
