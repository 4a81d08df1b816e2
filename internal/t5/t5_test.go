package t5_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/backend/cpu"
	"cosmos/internal/ml/backend/optest"
	"cosmos/internal/ml/nn/nntest"
	"cosmos/internal/ml/tensor"
	"cosmos/internal/ml/tensor/tensortest"
	"cosmos/internal/t5"
)

func ids(t tensor.Tensor) []int {
	var list []int
	for _, id := range t.Floats() {
		list = append(list, int(id))
	}
	return list
}

func encode(t *testing.T, s nntest.Setup, component string, prompts ...[]int) []tensor.Tensor {
	t.Helper()
	config, weights := nntest.Open(t, s, component, t5.ParseConfig)
	states, err := t5.Encoder{Config: config, Weights: weights}.Encode(t.Context(), prompts, func() {})
	if err != nil {
		t.Fatal(err)
	}
	return states
}

// The reference is padded to 512 tokens and masked. Ours is not, and shares its pass with another prompt.
func TestAgainstTransformers(t *testing.T) {
	nntest.Each(t, func(t *testing.T, s nntest.Setup) {
		states := encode(t, s, "txt2img/text_encoder", []int{5, 9, 1}, ids(s.Value(t, "t5.ids")))
		tensortest.Close(t, "states", states[1], s.Value(t, "t5.states"), s.Tolerance)
	})
}

func TestPromptsDoNotAffectEachOther(t *testing.T) {
	device, _ := cpu.New(cpu.Options{})
	s, prompt := nntest.Setup{Root: nntest.Testdata("models"), Device: device}, []int{7, 200, 31, 1}
	alone, together := encode(t, s, "txt2img/text_encoder", prompt), encode(t, s, "txt2img/text_encoder", []int{1}, prompt)
	tensortest.Close(t, "states", together[1], alone[0], 0)
}

// A device with fixed shapes pads each prompt, and masks the padding.
func TestPaddingChangesNothing(t *testing.T) {
	prompts := [][]int{{1}, slices.Repeat([]int{7, 200, 31, 5}, 8), slices.Repeat([]int{9, 3, 60}, 11)}
	card := &optest.Card{Capacity: 1 << 30}
	s := nntest.Setup{Root: nntest.Testdata("models"), Device: card}
	encode(t, s, "txt2img/text_encoder", prompts[0])
	loads := card.Loads
	padded := encode(t, s, "txt2img/text_encoder", prompts...)
	if card.Loads != 2*loads {
		t.Errorf("three prompts took %d uploads, and one took %d", card.Loads-loads, loads)
	}
	s.Device = card.Device
	for i, want := range encode(t, s, "txt2img/text_encoder", prompts...) {
		tensortest.Close(t, fmt.Sprint("prompt ", i), padded[i], want, 0)
	}
}

func TestTrainedT5Small(t *testing.T) {
	root := os.Getenv("COSMOS_T5_SMALL")
	if root == "" {
		t.Skip("set COSMOS_T5_SMALL to the output of tools/t5_small.py")
	}
	device, _ := cpu.New(cpu.Options{})
	file := filepath.Join(root, "encoded.safetensors")
	for i := range 4 {
		states := encode(t, nntest.Setup{Root: root, Device: device}, ".", ids(nntest.Load(t, file, fmt.Sprint("ids.", i))))
		tensortest.Close(t, fmt.Sprint("prompt ", i), states[0], nntest.Load(t, file, fmt.Sprint("states.", i)), 1e-5)
	}
}

func TestRefusedConfigs(t *testing.T) {
	for config, want := range map[string]string{
		`{"feed_forward_proj": "gated-gelu"}`:   "T5 v1.1",
		`{"num_layers": 0}`:                     "num_layers is 0",
		`{"d_ff": 99999999999}`:                 "d_ff is 99999999999",
		`{"relative_attention_num_buckets": 2}`: "buckets",
	} {
		if _, err := t5.ParseConfig([]byte(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}
