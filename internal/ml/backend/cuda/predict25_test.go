//go:build cuda

package cuda

import (
	"testing"

	"cosmos/internal/model"
	"cosmos/internal/model/checkpoint"
	"cosmos/internal/model/dit"
	"cosmos/internal/model/family"
	"cosmos/internal/model/family/predict25"
	"cosmos/internal/model/family/predict25/predict25test"
	"cosmos/internal/model/llm"
	"cosmos/internal/settings"
	"cosmos/internal/vae"
)

func TestPredict25OnAnyGPU(t *testing.T) { predict25test.Check(t, open(t, Options{})) }

// The text encoder alone has 13 GB of layers. Only its vocabulary, which stays on the host, is cut here.
func TestPredict25FitsASmallCard(t *testing.T) {
	const repo = "nvidia/Cosmos-Predict2.5-2B"
	text := string(predict25.Qwen25VL.ReleasedConfig(repo))
	m := must(model.Assemble(settings.FamilyOf("2.5-2b"), &family.Files{
		Tokenizers: map[string]string{"tokenizer": predict25test.Folder + "/tokenizer"},
		Networks: map[*checkpoint.Format]*checkpoint.Part{
			predict25.Qwen25VL:    zeroed(predict25.Qwen25VL, llm.ParseConfig, text[:len(text)-1]+`, "vocab_size": 460}`),
			predict25.Transformer: zeroed(predict25.Transformer, dit.ParseConfig, string(predict25.Transformer.ReleasedConfig(repo))),
			checkpoint.Wan21:      zeroed(checkpoint.Wan21, vae.ParseConfig, `{}`),
		},
	}))
	r := rehearse(t, m, smallCard)
	job := must(settings.Parse("test", []byte("{model: 2.5-2b, prompt: A robot., video: any, steps: 1}")))
	r.Settings = must(settings.Request{Task: settings.Video2World, Layers: []settings.Layer{job.Layer}}.Resolve())
	_, peak := record(t, func() { r.run(t) })
	t.Logf("took %d MiB", peak>>20)
	if r.Width != 1280 || r.Height != 704 || r.Frames != 93 || len(r.warnings) > 0 {
		t.Errorf("%dx%d, %d frames: %q", r.Width, r.Height, r.Frames, r.warnings)
	}
}
