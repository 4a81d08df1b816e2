package mot_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/family/cosmos3/mot"
	"cosmos/internal/model/family/cosmos3/mot/mottest"
	"cosmos/internal/vae/vaetest"
)

func TestAgainstDiffusers(t *testing.T) {
	nntest.EachIn(t, nntest.Testdata("cosmos3"), func(t *testing.T, s nntest.Setup) { mottest.Check(t, s) })
}

func TestPaddingChangesNothing(t *testing.T) {
	mottest.Check(t, nntest.Setup{Root: nntest.Testdata("cosmos3"), Device: &optest.Card{Capacity: 1 << 30}, Tolerance: 1e-5}, "apart")
}

// A text that is read in blocks must begin as its first block does alone, and its later tokens must see that block.
func TestALongTextIsCausal(t *testing.T) {
	nntest.OnCPU(t, "cpu", nntest.Testdata("cosmos3"), func(t *testing.T, s nntest.Setup) {
		text, _ := mottest.Towers(t, s, "edge")
		ids := make([]int, 1100)
		for i := range ids {
			ids[i] = i * i % text.Vocabulary
		}
		other := slices.Concat(slices.Repeat([]int{7}, 1024), ids[1024:])
		prefixes, err := text.Encode(t.Context(), [][]int{ids, ids[:1024], other}, func() {})
		if err != nil {
			t.Fatal(err)
		}
		values := func(prompt, from, to int) tensor.Tensor { // the last layer's
			last := prefixes[prompt].Slice(3, 4)
			last.Shape = last.Shape[1:]
			return last.Slice(from, to)
		}
		tensortest.Close(t, "the first block", values(0, 0, 1024), values(1, 0, 1024), s.Tolerance)
		if slices.Equal(values(0, 1024, 1100).Data, values(2, 1024, 1100).Data) {
			t.Error("the second block does not see the first")
		}
	})
}

func TestAgainstDiffusersAtFullSize(t *testing.T) {
	root := os.Getenv("COSMOS_FULL_SIZE_COSMOS3")
	if root == "" {
		t.Skip("set COSMOS_FULL_SIZE_COSMOS3 to the output of tools/fullsize_cosmos3.py")
	}
	nntest.OnCPU(t, "full", root, func(t *testing.T, s nntest.Setup) {
		mottest.CheckPass(t, s, "clip", "txt2img", mot.Sequence{Frames: 3, Height: 12, Width: 20, Clean: 1})
		vaetest.Check(t, s)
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
	text, _ := mottest.Towers(t, nntest.Setup{Root: nntest.Testdata("cosmos3"), Device: card, Precision: tensor.BF16}, "edge")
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
		_, tower := mottest.Towers(t, nntest.Setup{Root: nntest.Testdata("cosmos3"), Device: card, Precision: tensor.BF16}, "nano")
		sequence := mot.Sequence{Frames: 2, Height: 2, Width: 3, FPS: 10, Controls: 2, Weights: []float32{0.5, 0.5}}
		need, err := tower.Need(t.Context(), []int{7, 600}, sequence, sequence.WithoutControls())
		err = errors.Join(err, tower.Stream(streamed))

		session, x := tower.Open(t.Context()), make([]float32, 2*2*3*tower.Channels)
		text := func(tokens int) *mot.Text {
			return session.Text(tensor.New(tensor.BF16, 2*tower.Layers, tokens, tower.KVHeads, tower.HeadDim))
		}
		texts := []*mot.Text{text(7), text(600)}
		for _, s := range []mot.Sequence{sequence, sequence.WithoutControls()} {
			workspace, workspaceErr := session.Workspace(t.Context(), s, slices.Repeat([][]float32{x}, s.Controls))
			workspace.SetInput(x, nil, 0)
			for _, text := range texts {
				err = errors.Join(err, workspaceErr, workspace.After(t.Context(), text).Forward(t.Context(), x, func() {}))
			}
		}
		if err := errors.Join(err, session.Close()); err != nil || card.Peak != need.Bytes(streamed) {
			t.Errorf("%d streamed: needs %d bytes, but took %d (%v)", streamed, need.Bytes(streamed), card.Peak, err)
		}
	}
}

func TestTheProcessorHoldsAPrefixOnce(t *testing.T) {
	nntest.OnCPU(t, "cpu", nntest.Testdata("cosmos3"), func(t *testing.T, s nntest.Setup) {
		_, tower := mottest.Towers(t, s, "edge")
		device := &allocations{Device: s.Device}
		tower.Weights.Device = device
		session := tower.Open(t.Context())
		defer session.Close()
		device.bytes = 0
		session.Text(tensor.New(s.Precision, 2*tower.Layers, 100, tower.KVHeads, tower.HeadDim))
		if device.bytes > 0 {
			t.Errorf("%d bytes were allocated for it", device.bytes)
		}
	})
}

type allocations struct {
	backend.Device
	bytes int64
}

func (a *allocations) Alloc(bytes int64) (backend.Buffer, error) {
	a.bytes += bytes
	return a.Device.Alloc(bytes)
}
