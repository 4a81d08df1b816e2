//go:build cuda

package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cosmos/internal/batch"
	"cosmos/internal/guard"
	"cosmos/internal/job"
	"cosmos/internal/machine"
	"cosmos/internal/ml/backend"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/model/llm/vision"
	"cosmos/internal/pipeline"
	"cosmos/internal/settings"
	"cosmos/internal/sys/chat"
)

// trusting has the reasoner answer each of the guard's questions, and takes every answer for safe: an idle stand-in computes none.
type trusting struct {
	guard.Local
	asked *int
}

func (g trusting) With(m chat.Model) guard.Guard { return g.Local.With(yesMan{m, g.asked}) }

type yesMan struct {
	chat.Model
	asked *int
}

func (m yesMan) Ask(ctx context.Context, q chat.Question) (chat.Answer, error) {
	*m.asked++
	_, err := m.Model.Ask(ctx, q)
	return chat.Answer{Text: "safe"}, err
}

// logger keeps a run's notes and warnings in the test's log.
type logger struct{ *testing.T }

func (l logger) Begin(phase pipeline.Phase) { l.Log(phase) }
func (logger) Advance()                     {}
func (logger) End()                         {}
func (l logger) Note(message string)        { l.Log(message) }

func (l logger) Warn(message string) {
	if l.Log(message); strings.Contains(message, "uploaded") {
		l.Error("some weights had to be streamed")
	}
}

// At Edge's real shapes and default size, on a stand-in of 8 GB that keeps account of its memory.
func TestEdgeRefinesGeneratesAndGuardsWithin8GB(t *testing.T) {
	if os.Getenv("STANDIN_IDLE") == "" {
		t.Skip("run make test-reasoner-card")
	}
	const config = `{"model_type": "cosmos3_edge", "vocab_size": 131072, "hidden_size": 2048, "intermediate_size": 9216,
		"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8}`
	r, remote := releasedEdge(t), hub.Options{CacheDir: filepath.Join(t.TempDir(), "hub"), Offline: true}
	tower, err := vision.ParseSigLIP(vision.Edge, []byte(config), 2048)
	r.check(err)
	r.weights["vision_encoder/model.safetensors"] = fileFor(tower.Layout())
	r.small["vision_encoder/config.json"] = "{}" // which makes its folder
	r.add("", "tokenizers/tekken/", "tokenizer.json.gz", "tokenizer_config.json")
	r.small["config.json"], r.small["preprocessor_config.json"] = config, "{}"
	r.small["chat_template.jinja"] = r.read("../../testdata/reasoner/edge/chat_template.jinja")
	r.install(cacheFolder(filepath.Dir(remote.CacheDir), "nvidia/Cosmos3-Edge"), nil)

	m, err := machine.Open(t.Context(), machine.Options{Device: "cuda", Observer: logger{t}})
	r.check(err)
	defer m.Close()
	if free, _ := m.Placement.Device.(backend.Card).Available(); free > 8e9 {
		t.Fatalf("the card has %d bytes", free)
	}
	var list strings.Builder
	for _, prompt := range []string{"The car turns left", "The car stops"} {
		row := map[string]any{"prompt": prompt, "model": "cosmos3-edge", "refine": true, "image": "../../testdata/frames/f4.png", "aspect": "16:9", "steps": 2}
		row["output"] = fmt.Sprint(t.TempDir(), "/clip.mp4")
		r.check(json.NewEncoder(&list).Encode(row))
	}
	plan, err := batch.Load("jobs.jsonl", strings.NewReader(list.String()), batch.Options{
		Identify: model.NewIdentifier(t.Context(), func(settings.Settings) hub.Options { return remote }),
	})
	r.check(err)
	g := trusting{guard.NewLocal("cosmos3-edge", "edge", ""), new(int)}
	env := job.Environment{Device: m.Placement, Precision: m.Precision, Hub: remote, Observer: logger{t}, Guard: g}
	r.check(plan.Run(t.Context(), env, func(o batch.Outcome) error {
		t.Logf("%dx%d, %d frames: %s", o.Width, o.Height, o.Frames, o.Status)
		return o.Err
	}))
	if want := 2 * (1 + 1 + guard.SampleLen(121)); *g.asked != want { // the input, the long prompt, and the frames
		t.Errorf("the guard was asked %d times, not %d", *g.asked, want)
	}
}
