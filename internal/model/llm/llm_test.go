package llm_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/backend/ref"
	"cosmos/internal/ml/nn"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/model/llm"
	"cosmos/internal/model/weights"
)

// open returns the model in a folder, whose tensors may have the prefix of a model with a head.
func open(t *testing.T, s nntest.Setup, folder string) llm.Model {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(folder, "config.json"))
	if err != nil {
		t.Fatal(err)
	}
	config, err := llm.ParseConfig(data)
	if err != nil {
		t.Fatal(err)
	}
	file, err := weights.Open(filepath.Join(folder, "model.safetensors"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	names := map[string]string{}
	for _, name := range file.Names() {
		names[strings.TrimPrefix(name, "model.")] = name
	}
	src := weights.Rename(file, names)
	if faults := slices.Concat(config.Layout().Faults(src), config.Layout().Unused(src)); len(faults) > 0 {
		t.Fatal(faults)
	}
	return llm.Model{Config: config, Weights: &nn.Weights{Source: src, Device: s.Device, Precision: s.Precision}}
}

func tiny(name string) string { return nntest.Testdata("llm/" + name) }

// compare checks every layer's states, and Encode's, with those that transformers left in the folder.
func compare(t *testing.T, s nntest.Setup, folder string, count int) {
	t.Helper()
	m, file := open(t, s, folder), filepath.Join(folder, "hidden.safetensors")
	prompts := make([][]int, count)
	for i := range prompts {
		for _, id := range nntest.Load(t, file, fmt.Sprint("ids.", i)).Floats() {
			prompts[i] = append(prompts[i], int(id))
		}
	}
	want := func(layer, prompt int) tensor.Tensor {
		return nntest.Load(t, file, fmt.Sprintf("states.%d.%d", prompt, layer))
	}
	visits, ticks := 0, 0
	err := m.EachLayer(t.Context(), prompts, func() { ticks++ }, func(layer, prompt int, states tensor.Tensor) error {
		tensortest.Close(t, fmt.Sprint("layer ", layer, " of prompt ", prompt), states, want(visits/count, visits%count), s.Tolerance)
		visits++
		return nil
	})
	if err != nil || visits != count*m.Layers || ticks != m.Layers {
		t.Fatalf("%d visits and %d ticks (%v)", visits, ticks, err)
	}
	last, err := m.Encode(t.Context(), prompts[:1], func() {})
	if err != nil {
		t.Fatal(err)
	}
	tensortest.Close(t, "the last states", last[0], want(m.Layers-1, 0), s.Tolerance)
}

func TestAgainstTransformers(t *testing.T) {
	nntest.Each(t, func(t *testing.T, s nntest.Setup) {
		for _, name := range []string{"llama", "qwen2", "qwen2_5_vl", "qwen3"} {
			t.Run(name, func(t *testing.T) { compare(t, s, tiny(name), 2) })
		}
	})
}

func TestTrainedSmolLM(t *testing.T) {
	folder := os.Getenv("COSMOS_SMOLLM")
	if folder == "" {
		t.Skip("set COSMOS_SMOLLM to the output of tools/smollm.py")
	}
	device, _ := cpu.New(cpu.Options{})
	compare(t, nntest.Setup{Device: device, Tolerance: 1e-5}, folder, 3)
}

// A device with fixed shapes pads each prompt.
func TestPaddingChangesNothing(t *testing.T) {
	compare(t, nntest.Setup{Device: &optest.Card{Capacity: 1 << 30}, Tolerance: 1e-5}, tiny("qwen3"), 2)
}

func TestLayersPassThroughACardOnce(t *testing.T) {
	encode := func(kept int, prompts ...[]int) *optest.Card {
		card := &optest.Card{Capacity: 1 << 30}
		m := open(t, nntest.Setup{Device: card}, tiny("qwen2"))
		m.Kept = kept
		if _, err := m.Encode(t.Context(), prompts, func() {}); err != nil {
			t.Fatal(err)
		}
		return card
	}
	streamed, whole, several := encode(0, []int{1}), encode(3, []int{1}), encode(0, []int{1}, slices.Repeat([]int{2}, 40))
	if streamed.Peak >= whole.Peak || several.Loads != streamed.Loads {
		t.Errorf("streaming peaked at %d bytes against %d; two prompts took %d uploads, and one %d", streamed.Peak, whole.Peak, several.Loads, streamed.Loads)
	}
}

func TestErrors(t *testing.T) {
	m := open(t, nntest.Setup{Device: ref.Device{}}, tiny("llama"))
	for want, prompt := range map[string][]int{"no tokens": {}, "token 40 is outside": {3, 40}, "the visitor's": {3}} {
		err := m.EachLayer(t.Context(), [][]int{prompt}, func() {}, func(int, int, tensor.Tensor) error { return errors.New("the visitor's") })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

const sizes = `{"vocab_size": 9, "hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 4, `

// transformers 4 kept the text model's keys at the top, and rope_theta by itself.
func TestOlderConfig(t *testing.T) {
	got, err := llm.ParseConfig([]byte(sizes + `"model_type": "qwen2_5_vl", "rope_theta": 500.0, "rope_scaling": {"type": "mrope"}}`))
	want := llm.Config{
		Vocabulary: 9, Dim: 24, HiddenDim: 8, Layers: 1, Heads: 4, KVHeads: 4, HeadDim: 6, Eps: 1e-5, Theta: 500, Activation: "silu", QKVBias: true,
	}
	if err != nil || got != want {
		t.Errorf("got %+v (%v)", got, err)
	}
}

func TestRefusedConfigs(t *testing.T) {
	for keys, want := range map[string]string{
		`"model_type": "t5"`:                                `model_type is "t5"`,
		`"rope_scaling": {"rope_type": "llama3"}`:           `rope_type is "llama3"`,
		`"text_config": {"rope_scaling": {"type": "yarn"}}`: `rope_type is "yarn"`,
		`"use_sliding_window": true`:                        "use_sliding_window",
		`"mlp_bias": true`:                                  "mlp_bias",
		`"hidden_act": "relu2"`:                             "hidden_act",
		`"num_key_value_heads": 3`:                          "must divide",
		`"num_attention_heads": 0`:                          "num_attention_heads is 0",
		`"head_dim": 7`:                                     "must be even",
		`"rope_theta": -1`:                                  "rope_theta",
	} {
		if _, err := llm.ParseConfig([]byte(sizes + `"model_type": "llama", ` + keys + "}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
