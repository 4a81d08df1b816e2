//go:build cuda

package cuda

import (
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/cosmos3/mot/mottest"
	"cosmos/internal/model/hub"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
)

func TestCosmos3OnAnyGPU(t *testing.T) { mottest.CheckDevice(t, open(t, Options{})) }

// Each model's default clip, with two prompts of the length that is planned for.
func TestRealCuDNNPlansCosmos3(t *testing.T) {
	needRealCuDNN(t)
	card := func(gigabytes int64) int64 { return gigabytes*1e9 - 800e6 - reserve }
	d := open(t, Options{described: sheets[0].description()})
	for name, limits := range map[string]struct{ resident, streamed int64 }{
		"cosmos3-edge": {card(8), card(8)}, "cosmos3-nano": {card(24), card(12)}, "cosmos3-super": {card(80), card(24)},
	} {
		job := must(settings.Parse("test", []byte("{prompt: A robot., image: any, model: "+name+"}")))
		s := must(settings.Request{Task: settings.Video2World, Layers: []settings.Layer{job.Layer}}.Resolve())
		m := must(model.Outline(t.Context(), s, hub.Options{}))
		on, chunk := &family.Device{Device: d, Precision: tensor.BF16}, family.Chunk{Spec: model.SpecOf(s), Latents: pipeline.LatentShape(m.VAE.Config, model.SpecOf(s)), Passes: 2}
		text, need := must(m.TextEncoder(on).Need(t.Context(), chunk)), must(m.Transformer(on).Need(t.Context(), chunk))
		t.Logf("%s at %dx%dx%d: reading a prompt needs %.1f GB, and denoising %.1f GB, or %.1f GB if all is streamed", name, s.Width, s.Height, s.Frames,
			float64(text.Bytes(text.Layers))/1e9, float64(need.Bytes(0))/1e9, float64(need.Bytes(need.Layers))/1e9)
		if need.Bytes(0) > limits.resident || max(need.Bytes(need.Layers), text.Bytes(text.Layers)) > limits.streamed {
			t.Errorf("%s needs more than %+v", name, limits)
		}
	}
}
