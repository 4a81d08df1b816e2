package dit_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/dit"
)

func TestAgainstDiffusers(t *testing.T) {
	for task, clip := range map[string]dit.Clip{"txt2img": {TimeStep: 1}, "video2world": {Context: 1, TimeStep: 24.0 / 16}} {
		t.Run(task, func(t *testing.T) {
			test := func(t *testing.T, s nntest.Setup) {
				config, weights := nntest.Open(t, s, task+"/transformer", dit.ParseConfig)
				if unused := config.Layout().Unused(weights.Source); len(unused) > 0 {
					t.Fatal("unused:", unused)
				}
				x := s.Value(t, task+".x")
				clip.Frames, clip.Height, clip.Width = x.Shape[0], x.Shape[1], x.Shape[2]
				var times []float64
				for _, time := range s.Value(t, task+".times").Floats() {
					times = append(times, float64(time))
				}

				session := dit.Transformer{Config: config, Weights: weights}.Open(t.Context(), clip)
				defer session.Close()
				text, out := session.Text(t.Context(), s.Value(t, task+".text").Floats(), 512), tensor.New(tensor.F32, x.Shape...)
				session.SetInput(x.Floats(), times)
				if err := session.Forward(t.Context(), out.Floats(), text, func() {}); err != nil {
					t.Fatal(err)
				}
				tensortest.Close(t, "output", out, s.Value(t, task+".out"), s.Tolerance)
			}
			nntest.Each(t, test)
			t.Run("unfolded", func(t *testing.T) {
				test(t, nntest.Setup{Root: nntest.Testdata("models"), Device: &optest.Card{Capacity: 1 << 30}, Tolerance: 1e-5})
			})
		})
	}
}

func TestPassesShareOnlyWhatTheirInputsDo(t *testing.T) {
	nntest.Each(t, func(t *testing.T, s nntest.Setup) {
		config, weights := nntest.Open(t, s, "txt2img/transformer", dit.ParseConfig)
		passes := func(share bool) (all []float32) {
			session := dit.Transformer{Config: config, Weights: weights}.Open(t.Context(), dit.Clip{Frames: 1, Height: 4, Width: 6, TimeStep: 1})
			defer session.Close()
			if share {
				session.Share(t.Context())
			}
			text, x := session.Text(t.Context(), s.Value(t, "txt2img.text").Floats(), 512), make([]float32, 4*6*16)
			for _, input := range [][2]float32{{1, 0.5}, {2, 0.5}, {2, 0.75}} {
				x[7] = input[0]
				session.SetInput(x, []float64{float64(input[1])})
				for _, text := range []dit.Text{text, session.Text(t.Context(), nil, 512)} {
					out := make([]float32, len(x))
					if err := session.Forward(t.Context(), out, text, func() {}); err != nil {
						t.Fatal(err)
					}
					all = append(all, out...)
				}
			}
			return all
		}
		if !slices.Equal(passes(true), passes(false)) {
			t.Error("sharing changed a result")
		}
	})
}

func TestReleasedSizes(t *testing.T) {
	for config, want := range map[string]int{
		`"in_channels": 16, "num_attention_heads": 16`:                   1_956_405_248,
		`"in_channels": 17, "num_attention_heads": 16`:                   1_956_413_440,
		`"in_channels": 17, "num_attention_heads": 40, "num_layers": 36`: 14_265_285_632,
	} {
		c, err := dit.ParseConfig([]byte(`{"extra_pos_embed_type": null, ` + config + `}`))
		if err != nil {
			t.Fatal(err)
		}
		got := 0
		for _, shape := range c.Layout() {
			got += shape.Len()
		}
		if got != want || c.Positions() != 128 {
			t.Errorf("%s: %d parameters and %d positions, want %d and 128", config, got, c.Positions(), want)
		}
	}
}

// Each step is a launch on a GPU. A block has 6 products, 2 attentions, 3 norms of heads, 2 rotations, a first norm and 3 sums.
func TestStepsInAPass(t *testing.T) {
	c, err := dit.ParseConfig([]byte(`{"extra_pos_embed_type": null, "num_attention_heads": 16}`))
	graphs := c.Graphs(tensor.BF16, dit.Clip{Frames: 2, Height: 4, Width: 6}, 512)
	if embed, block := len(backend.FusedSteps(graphs[0])), len(backend.FusedSteps(graphs[2])); embed > c.Layers+18 || block != 17 || err != nil {
		t.Errorf("%d steps before the blocks, and %d in each (%v)", embed, block, err)
	}
}

func TestRefusedConfigs(t *testing.T) {
	for config, want := range map[string]string{
		`"extra_pos_embed_type": "learnable"`: "Cosmos 1",
		`"img_context_dim_in": 1152`:          "Transfer2.5",
		`"patch_size": [2, 2, 2]`:             "patch_size",
		`"in_channels": 33`:                   "in_channels is 33",
		`"attention_head_dim": 7`:             "attention_head_dim is 7",
		`"num_layers": 1000000000`:            "num_layers is 1000000000",
		`"rope_scale": [1, 0, 1]`:             "rope_scale",
	} {
		_, err := dit.ParseConfig([]byte(`{"extra_pos_embed_type": null, ` + config + `}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}

func TestNeedIsWhatASessionTakes(t *testing.T) {
	for streamed := range 3 {
		t.Run(fmt.Sprint(streamed, " streamed"), func(t *testing.T) { testNeed(t, streamed) })
	}
}

// A streamed block's need is a little more than it takes: its text's projections pass at another time.
func testNeed(t *testing.T, streamed int) {
	card := &optest.Card{Capacity: 1 << 30}
	setup := nntest.Setup{Root: nntest.Testdata("models"), Device: card, Precision: tensor.BF16}
	config, weights := nntest.Open(t, setup, "video2world/transformer", dit.ParseConfig)
	transformer, clip := dit.Transformer{Config: config, Weights: weights}, dit.Clip{Frames: 2, Height: 4, Width: 6}
	need, needErr := transformer.Need(t.Context(), clip, 2, 20)
	if err := transformer.Stream(streamed); err != nil {
		t.Fatal(err)
	}

	session, x := transformer.Open(t.Context(), clip), make([]float32, 2*4*6*16)
	defer session.Close()
	session.Text(t.Context(), make([]float32, 3*config.TextDim), 20)
	text := session.Text(t.Context(), nil, 20)
	session.SetInput(x, []float64{0, 0})
	pass := func() error { return session.Forward(t.Context(), x, text, func() {}) }
	err := errors.Join(pass(), pass())
	if spare := need.Bytes(streamed) - card.Peak; err != nil || needErr != nil || spare < 0 || spare > int64(min(streamed, 1))*need.Layer/2 {
		t.Errorf("needs %d bytes (%v), but took %d (%v)", need.Bytes(streamed), needErr, card.Peak, err)
	}
}
