package mot_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/backend/optest"
	"cosmos/internal/mot"
	"cosmos/internal/nn"
	"cosmos/internal/nn/nntest"
	"cosmos/internal/tensor"
	"cosmos/internal/tensor/tensortest"
)

// The passes that tools/fixtures_cosmos3.py records, with their models. Each has a side of odd length.
var passes = []struct {
	name, model string
	mot.Sequence
}{
	{"clip", "edge", mot.Sequence{Frames: 3, Height: 3, Width: 6, Clean: 1}},
	{"picture", "nano", mot.Sequence{Frames: 1, Height: 4, Width: 5}},
	{"forward", "edge", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 1, Actions: 4, CleanActions: true, Domain: 1}},
	{"inverse", "edge", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 2, Actions: 4, Domain: 8}},
	{"policy", "nano", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 1, Actions: 4, Domain: 4}},
	{"joint", "nano", mot.Sequence{Frames: 2, Height: 2, Width: 3, Controls: 2}},
	{"apart", "nano", mot.Sequence{Frames: 2, Height: 2, Width: 3, Clean: 1, Controls: 3, Weights: []float32{0.5, 0.125, 0.375}}},
}

func towers(t *testing.T, s nntest.Setup, model string) (mot.TextTower, mot.GenerationTower) {
	config, weights := nntest.Open(t, s, model+"/transformer", mot.ParseConfig)
	if unused := config.Layout().Unused(weights.Source); !slices.Equal(unused, []string{"lm_head.weight", "norm.weight"}) {
		t.Fatal("unused:", unused)
	}
	other := &nn.Weights{Source: weights.Source, Device: s.Device, Precision: s.Precision}
	return mot.TextTower{Config: config, Weights: weights}, mot.GenerationTower{Config: config, Weights: other}
}

func testPass(t *testing.T, s nntest.Setup, name, model string, sequence mot.Sequence) {
	text, generation := towers(t, s, model)
	var ids []int
	for _, id := range s.Value(t, name+".ids").Floats() {
		ids = append(ids, int(id))
	}
	prefixes, err := text.Encode(t.Context(), [][]int{{1, 2}, ids}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	var controls [][]float32
	for i := range sequence.Controls {
		controls = append(controls, s.Value(t, fmt.Sprint(name, ".control", i)).Floats())
	}

	session := generation.Open(t.Context())
	defer session.Close()
	sequence.FPS = 10
	canvas, err := session.Canvas(t.Context(), sequence, controls)
	if err != nil {
		t.Fatal(err)
	}
	x := s.Value(t, name+".x")
	out := tensor.New(tensor.F32, x.Shape...)
	for _, prefix := range prefixes { // the first pass must leave nothing behind
		if err := canvas.After(t.Context(), session.Text(prefix)).Forward(t.Context(), out.Floats(), x.Floats(), 937, func() {}); err != nil {
			t.Fatal(err)
		}
	}
	tensortest.Close(t, "velocity", out, s.Value(t, name+".out"), s.Tolerance)
}

func TestAgainstDiffusers(t *testing.T) {
	root := nntest.Testdata("cosmos3")
	for _, p := range passes {
		t.Run(p.name, func(t *testing.T) {
			nntest.EachIn(t, root, func(t *testing.T, s nntest.Setup) { testPass(t, s, p.name, p.model, p.Sequence) })
			if p.name == "clip" || p.name == "apart" {
				t.Run("padded", func(t *testing.T) {
					testPass(t, nntest.Setup{Root: root, Device: &optest.Card{Capacity: 1 << 30}, Tolerance: 1e-5}, p.name, p.model, p.Sequence)
				})
			}
		})
	}
}

func TestAtFullSize(t *testing.T) {
	root := os.Getenv("COSMOS_FULL_SIZE_COSMOS3")
	if root == "" {
		t.Skip("set COSMOS_FULL_SIZE_COSMOS3 to the output of tools/fullsize_cosmos3.py")
	}
	nntest.OnCPU(t, "full", root, func(t *testing.T, s nntest.Setup) {
		testPass(t, s, "clip", "txt2img", mot.Sequence{Frames: 3, Height: 12, Width: 20, Clean: 1})
	})
}

const edge = `"hidden_size": 2048, "intermediate_size": 9216, "num_hidden_layers": 28, "num_attention_heads": 16, "vocab_size": 131072,
		"hidden_act": "relu2", "qk_norm_for_text": false, "use_und_k_norm_for_gen": true`

func parse(t *testing.T, keys string) mot.Config {
	t.Helper()
	c, err := mot.ParseConfig([]byte("{" + keys + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFewGraphsServeEveryPrompt(t *testing.T) {
	c := parse(t, edge)
	graphs := append(c.TextGraphs(tensor.BF16, 4096), c.Graphs(tensor.BF16, 4096, mot.Sequence{Frames: 31, Height: 30, Width: 52, Clean: 1})...)
	for _, g := range graphs {
		if g.Err() != nil {
			t.Error(g.Err())
		}
	}
	if len(graphs) != 9 {
		t.Errorf("%d graphs, want 3 lengths of each tower and 3 more", len(graphs))
	}
}

func TestRefusedConfigs(t *testing.T) {
	for config, want := range map[string]string{
		`"latent_patch_size": 1`:                   "latent_patch_size",
		`"hidden_act": "gelu"`:                     `hidden_act is "gelu"`,
		`"num_key_value_heads": 5`:                 "must divide",
		`"num_key_value_heads": 0`:                 "num_key_value_heads is 0",
		`"head_dim": 7`:                            "head_dim is 7",
		`"num_hidden_layers": 1000000000`:          "num_hidden_layers is 1000000000",
		`"rope_scaling": {"mrope_section": [1,2]}`: "three numbers",
		`"action_gen": true`:                       "action_dim is 0",
		`"base_fps": 0`:                            "base_fps is 0",
	} {
		if _, err := mot.ParseConfig([]byte("{" + config + "}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}

func TestTheTextTowerLeavesNothingOnTheCard(t *testing.T) {
	card := &optest.Card{Capacity: 1 << 30}
	text, _ := towers(t, nntest.Setup{Root: nntest.Testdata("cosmos3"), Device: card, Precision: tensor.BF16}, "edge")
	need, err := text.Need(t.Context(), 3)
	err = errors.Join(err, text.Stream(text.Layers))
	_, encodeErr := text.Encode(t.Context(), [][]int{{3, 4, 5}}, func() {})
	if err := errors.Join(err, encodeErr); err != nil || card.Used != 0 || card.Peak != need.Bytes(text.Layers) {
		t.Errorf("needs %d bytes, but took %d and left %d (%v)", need.Bytes(text.Layers), card.Peak, card.Used, err)
	}
	if _, err := text.Encode(t.Context(), [][]int{{text.Vocabulary}}, func() {}); err == nil {
		t.Error("a token outside the vocabulary was read")
	}
}

func TestNeedIsWhatASessionTakes(t *testing.T) {
	for streamed := range 3 {
		card := &optest.Card{Capacity: 1 << 30}
		_, tower := towers(t, nntest.Setup{Root: nntest.Testdata("cosmos3"), Device: card, Precision: tensor.BF16}, "nano")
		sequence := mot.Sequence{Frames: 2, Height: 2, Width: 3, FPS: 10, Controls: 2, Weights: []float32{0.5, 0.5}}
		need, err := tower.Need(t.Context(), []int{7, 600}, sequence, sequence.WithoutControls())
		err = errors.Join(err, tower.Stream(streamed))

		session, x := tower.Open(t.Context()), make([]float32, 2*2*3*tower.Channels)
		text := func(tokens int) mot.Text {
			return session.Text(tensor.New(tensor.BF16, 2*tower.Layers, tokens, tower.KVHeads, tower.HeadDim))
		}
		texts := []mot.Text{text(7), text(600)}
		for _, s := range []mot.Sequence{sequence, sequence.WithoutControls()} {
			canvas, canvasErr := session.Canvas(t.Context(), s, slices.Repeat([][]float32{x}, s.Controls))
			for _, text := range texts {
				err = errors.Join(err, canvasErr, canvas.After(t.Context(), text).Forward(t.Context(), x, x, 0, func() {}))
			}
		}
		if err := errors.Join(err, session.Close()); err != nil || card.Peak != need.Bytes(streamed) {
			t.Errorf("%d streamed: needs %d bytes, but took %d (%v)", streamed, need.Bytes(streamed), card.Peak, err)
		}
	}
}
