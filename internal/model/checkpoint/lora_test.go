package checkpoint

import (
	"math"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

func apply(base weights.Source, path string, scale, alpha float64) (weights.Source, int, error) {
	part := &Part{Format: Predict2, Weights: base}
	layers, err := Known.ApplyLoRA(path, Options{LoRAScale: &scale, LoRAAlpha: alpha, StrictLoRA: true}, part)
	return part.Weights, layers, err
}

func mustApply(t *testing.T, base weights.Source, path string, scale, alpha float64, wantLayers int) weights.Source {
	t.Helper()
	merged, layers, err := apply(base, path, scale, alpha)
	if err != nil || layers != wantLayers {
		t.Fatalf("%d layers, %v; want %d", layers, err, wantLayers)
	}
	t.Cleanup(func() { merged.Close() })
	return merged
}

// The adapter has rsLoRA, and patterns of rank and alpha.
func TestLoRAAgreesWithPEFT(t *testing.T) {
	base := plainModel(t)
	want := with(base, load(t, "testdata/peft-merged.safetensors"))
	for _, path := range []string{"testdata/peft", "testdata/peft/adapter_model.safetensors", "testdata/diffusers-lora.safetensors"} {
		wantWeights(t, mustApply(t, base, path, 1, 0, 7), want, rounding)
		wantWeights(t, mustApply(t, mustApply(t, base, path, 0.25, 0, 7), path, 0.75, 0, 7), want, rounding)
		wantWeights(t, mustApply(t, base, path, 0, 0, 7), base, 0)
	}
}

// Each file has layers of every form that its method takes. The expected weights are those that the adapted layers apply.
func TestLoHaLoKrAndDoRAAgreeWithLyCORISAndPEFT(t *testing.T) {
	base := plainModel(t)
	for path, method := range map[string]string{
		"lycoris-loha.safetensors": "LoHa", "lycoris-lokr.safetensors": "LoKr", "lycoris-dora.safetensors": "Do",
		"peft-loha": "LoHa", "peft-lokr": "LoKr", "peft-dora": "DoRA",
	} {
		t.Run(path, func(t *testing.T) {
			changed := moved(load(t, "testdata/adapters/merged.safetensors"), strings.TrimSuffix(path, ".safetensors")+".", "")
			path = "testdata/adapters/" + path
			wantWeights(t, mustApply(t, base, path, 1, 0, len(changed)), with(base, changed), rounding)
			wantWeights(t, mustApply(t, base, path, 0, 0, len(changed)), base, 0)
			for name, whole := range changed {
				part := slices.Clone(base[name].Floats())
				for i, x := range whole.Floats() {
					part[i] += (x - part[i]) / 4
				}
				changed[name] = tensor.Of(part, whole.Shape...)
			}
			wantWeights(t, mustApply(t, base, path, 0.25, 0, len(changed)), with(base, changed), rounding)
			if d := must(Known.Describe(path)); !strings.HasPrefix(d.LoRAMethod, method) || d.Unsupported != "" {
				t.Errorf("it is described as %+v", d)
			}
		})
	}
}

// respelled returns the adapter of native.pt with each key made by spell from NVIDIA's name for the layer.
func respelled(t *testing.T, spell func(layer, role string) string) weights.Memory {
	adapter := weights.Memory{}
	for name, x := range moved(load(t, "testdata/native.pt"), "net.", "") {
		if layer, role, ok := strings.Cut(name, ".lora_"); ok {
			adapter[spell(layer, role[:1])] = x
		}
	}
	return adapter
}

func TestLoRANames(t *testing.T) {
	base := plainModel(t)
	want := with(base, load(t, "testdata/native-merged.safetensors")) // at rank 2 and alpha 6
	upDown := map[string]string{"A": "down", "B": "up"}
	for name, spell := range map[string]func(layer, role string) string{
		"NVIDIA": func(l, r string) string { return "net." + l + ".lora_" + r + ".default.weight" },
		"PEFT":   func(l, r string) string { return "base_model.model." + l + ".lora_" + r + ".weight" },
		"bare":   func(l, r string) string { return DiTLayer(l) + ".lora_" + r + ".weight" },
		"old diffusers": func(l, r string) string {
			return "transformer." + DiTLayer(l) + ".lora." + upDown[r] + ".weight"
		},
		"ComfyUI":     func(l, r string) string { return "diffusion_model." + l + ".lora_" + r + ".weight" },
		"ComfyUI, up": func(l, r string) string { return "diffusion_model." + l + ".lora_" + upDown[r] + ".weight" },
		"kohya":       func(l, r string) string { return "lora_unet_" + flat(l) + ".lora_" + upDown[r] + ".weight" },
		"LyCORIS":     func(l, r string) string { return "lycoris_" + flat(DiTLayer(l)) + ".lora_" + upDown[r] + ".weight" },
		"kohya, ours": func(l, r string) string {
			return "lora_transformer_" + flat(DiTLayer(l)) + ".lora_" + upDown[r] + ".weight"
		},
	} {
		t.Run(name, func(t *testing.T) {
			adapter := respelled(t, spell)
			path := save(t, adapter)
			wantWeights(t, mustApply(t, base, path, 3, 0, 10), want, rounding)
			wantWeights(t, mustApply(t, base, path, 1, 6, 10), want, rounding)

			for _, key := range adapter.Names() {
				adapter[key[:strings.LastIndex(key, ".lora")]+".alpha"] = tensor.Of([]float32{12}).To(tensor.F16)
			}
			path = save(t, adapter)
			wantWeights(t, mustApply(t, base, path, 0.5, 0, 10), want, rounding)
			wantWeights(t, mustApply(t, base, path, 1, 6, 10), want, rounding)
		})
	}
}

func TestLoRALeavesOutItsEMACopy(t *testing.T) {
	base := plainModel(t)
	adapter := respelled(t, func(l, r string) string { return "net." + l + ".lora_" + r + ".weight" })
	ema := numbered(moved(adapter, "net.", "net_ema.").Names()...)
	want := with(base, load(t, "testdata/native-merged.safetensors"))
	wantWeights(t, mustApply(t, base, save(t, with(adapter, ema)), 3, 0, 10), want, rounding)
}

func TestBadLoRAsAreNamed(t *testing.T) {
	const q = "transformer.transformer_blocks.0.attn1.to_q"
	pair := func(layer string, width int) weights.Memory {
		return weights.Memory{layer + ".lora_A.weight": tensor.New(tensor.F32, 2, width), layer + ".lora_B.weight": tensor.New(tensor.F32, width, 2)}
	}
	base, good := plainModel(t), pair(q, 12)
	for _, c := range []struct {
		extra weights.Memory
		want  string
	}{
		{pair("transformer.transformer_blocks.1.attn1.to_q", 12), "no layer of the model: transformer.transformer_blocks.1.attn1.to_q.lora_A.weight, "},
		{pair("text_encoder.blocks.0.self_attn.k_proj", 12), "no layer of the model: text_encoder."},
		{numbered(q + ".lora_B.bias"), "no layer of the model: " + q + ".lora_B.bias"},
		{numbered("a", "b", "c", "d", "e"), ": a, b, c and 2 more"},
		{pair("lora_unet_llm_adapter_blocks_0_self_attn_q_proj", 12), "a LoRA for Anima"},
		{numbered(q + ".lora_magnitude_vector"), q + ".lora_magnitude_vector [1] does not fit the weight [12, 12]"},
		{numbered("proj_out.dora_scale"), "proj_out.dora_scale but not all"},
		{numbered(q+".lokr_w1", q+".lokr_w2"), "save one adapter"},
		{numbered("proj_out.lokr_w1", "proj_out.lokr_w2_a"), "proj_out.lokr_w1 but not all"},
		{numbered("proj_out.lokr_w1", "proj_out.lokr_w2"), "do not fit each other"},
		{numbered("proj_out.hada_w1_a", "proj_out.hada_w1_b", "proj_out.hada_w2_a"), "but not all"},
		{numbered("proj_out.lora_B.weight"), "proj_out.lora_B.weight but not all"},
		{numbered(q + ".lora_A.second.weight"), "save one adapter"},
		{pair(q, 16), q + ".lora_B.weight gives an update of [16, 16], which does not fit the weight [12, 12]"},
		{weights.Memory{q + ".alpha": tensor.New(tensor.F32, 2)}, "where one number belongs"},
		{weights.Memory{q + ".alpha": tensor.Of([]float32{float32(math.NaN())})}, "has NaN as " + q},
	} {
		path := save(t, with(good, c.extra))
		for _, scale := range []float64{1, 0} {
			_, _, err := apply(base, path, scale, 0)
			wantUsage(t, err, path, c.want)
		}
	}
	for _, c := range [][2]float64{{math.NaN(), 0}, {1, -1}, {1, math.Inf(1)}} {
		_, _, err := apply(base, save(t, good), c[0], c[1])
		wantUsage(t, err, "--lora-")
	}
	_, _, err := apply(base, "testdata/native.pt", 1, 0)
	wantUsage(t, err, "give it to --transformer")
	_, err = Known.Open(save(t, with(plainModel(t), numbered("proj_out.lora_magnitude_vector.default.weight"))), Predict2, Options{})
	wantUsage(t, err, "but not all")
}
