package cosmos3

import (
	"testing"

	"cosmos/internal/model/family"
	"cosmos/internal/settings"
)

// The plain captions are those of diffusers with add_duration_template or add_resolution_template off.
func TestCaptionsMayOmitTheFormat(t *testing.T) {
	for _, c := range []struct {
		recipe, prompt       string
		duration, resolution bool
		want                 string
	}{
		{diffusersRecipe, "A box.", true, true, "A box."},
		{diffusersRecipe, "A box", true, false, "A box. This video is of 32x48 resolution."},
		{diffusersRecipe, "A box", false, true, "A box. The video is 1.0 seconds long and is of 5 FPS."},
		{"nvidia", "A box", true, true, "A box"},
		{"nvidia", `{"subject": "box"}`, true, true, `{"subject": "box"}`},
	} {
		s := family.Spec{
			Task: settings.Text2World, Recipe: c.recipe,
			Prompts: family.Prompts{Prompt: c.prompt, OmitDuration: c.duration, OmitResolution: c.resolution},
			Clip:    family.Clip{Width: 48, Height: 32, Window: 5, FPS: 5},
		}
		if got := caption(s, false); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
