//go:build cuda

package cuda

import (
	"testing"

	"cosmos/internal/model"
	"cosmos/internal/model/family/anima/animatest"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

func TestAnimaOnAnyGPU(t *testing.T) { animatest.Check(t, open(t, Options{})) }

// The plan for the default picture, also from an init and with a preview, streams no block.
func TestAnimaFitsASmallCard(t *testing.T) {
	for _, more := range []string{"", ", init-image: any, preview: any.png"} {
		job := must(settings.Parse("test", []byte("{model: anima, prompt: A robot."+more+", aspect: '1:1'}")))
		s := must(settings.Request{Task: settings.Txt2Img, Layers: []settings.Layer{job.Layer}}.Resolve())
		r := rehearse(t, must(model.Outline(t.Context(), s, hub.Options{})), smallCard)
		if err := r.Pipeline.Fit(t.Context(), model.SpecOf(s)); err != nil || s.Width != 1024 || s.Height != 1024 || len(r.warnings) > 0 {
			t.Errorf("%dx%d: %v, %q", s.Width, s.Height, err, r.warnings)
		}
	}
}
