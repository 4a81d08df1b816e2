package checkpoint

import (
	"bytes"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

func constant(value float32, shape ...int) tensor.Tensor {
	return tensor.Of(slices.Repeat([]float32{value}, tensor.Shape(shape).Len()), shape...)
}

// adding returns the factors, of rank 2, that add value to all of a weight.
func adding(value float32, layer string, weight tensor.Tensor) weights.Memory {
	return weights.Memory{
		layer + ".lora_down.weight": constant(0.5, 2, weight.Shape[1]), layer + ".lora_up.weight": constant(value, weight.Shape[0], 2),
	}
}

// plus returns a model with value added to all of one tensor.
func plus(model weights.Memory, name string, value float32) weights.Memory {
	sum := slices.Clone(model[name].Floats())
	for i := range sum {
		sum[i] += value
	}
	return with(model, weights.Memory{name: tensor.Of(sum, model[name].Shape...)})
}

func saveWithHeader(t *testing.T, tensors weights.Memory, header map[string]string) string {
	t.Helper()
	var b bytes.Buffer
	if err := weights.WriteSafetensors(&b, tensors, header); err != nil {
		t.Fatal(err)
	}
	return write(t, filepath.Join(t.TempDir(), "lora"), b.Bytes())
}

func tinyNetworks(t *testing.T) map[*Format]weights.Memory {
	return map[*Format]weights.Memory{
		Predict2: plainModel(t), Predict25: with(plainModel(t), tinyProjection), Anima: plainModel(t), Cosmos3: tinyCosmos3,
		AnimaAdapter: tinyAdapter, Qwen3: tinyQwen3, Qwen25VL: tinyQwen25,
		T5: filled(1, map[string]tensor.Shape{"encoder.block.0.layer.0.SelfAttention.q.weight": {6, 4}}),
	}
}

// adapt applies a LoRA to the tiny model that has this transformer, and returns its parts.
func adapt(t *testing.T, transformer *Format, path string, opt Options) (parts []*Part, err error) {
	others := map[*Format][]*Format{Predict2: {T5}, Predict25: {Qwen25VL}, Anima: {AnimaAdapter, Qwen3}}[transformer]
	networks := tinyNetworks(t)
	for _, format := range append([]*Format{transformer}, others...) {
		part := &Part{Format: format, Weights: networks[format]}
		t.Cleanup(func() { part.Weights.Close() })
		parts = append(parts, part)
	}
	_, err = Known.ApplyLoRA(path, opt, parts...)
	return parts, err
}

const toQ = "transformer_blocks.0.attn1.to_q"

func TestLoRAKeysFindTheirNetwork(t *testing.T) {
	networks := tinyNetworks(t)
	for _, c := range []struct {
		model, network *Format
		layer          string
		spellings      []string
	}{
		{Predict2, T5, "encoder.block.0.layer.0.SelfAttention.q", []string{
			"lora_te_encoder_block_0_layer_0_SelfAttention_q", "lora_te3_encoder_block_0_layer_0_SelfAttention_q",
			"text_encoder.encoder.block.0.layer.0.SelfAttention.q", "text_encoders.t5xxl.transformer.encoder.block.0.layer.0.SelfAttention.q",
		}},
		{Predict25, Predict25, "crossattn_proj.0", []string{"net.crossattn_proj.0", "transformer.crossattn_proj.0"}},
		{Predict25, Qwen25VL, "layers.1.mlp.up_proj", []string{"text_encoder.model.language_model.layers.1.mlp.up_proj"}},
		{Anima, Anima, toQ, []string{"diffusion_model.blocks.0.self_attn.q_proj", "lora_unet_blocks_0_self_attn_q_proj", "transformer." + toQ}},
		{Anima, AnimaAdapter, "blocks.0.self_attn.q_proj", []string{
			"diffusion_model.llm_adapter.blocks.0.self_attn.q_proj", "lora_unet_llm_adapter_blocks_0_self_attn_q_proj",
			"text_conditioner.blocks.0.self_attn.q_proj",
		}},
		{Anima, Qwen3, "layers.2.self_attn.q_proj", []string{
			"lora_te_layers_2_self_attn_q_proj", "lora_te1_model_layers_2_self_attn_q_proj", "text_encoder.qwen3.layers.2.self_attn.q_proj",
			"text_encoders.qwen3_06b.transformer.model.layers.2.self_attn.q_proj",
		}},
		{Cosmos3, Cosmos3, "layers.1.self_attn.add_q_proj", []string{
			"transformer.layers.1.self_attn.add_q_proj", "net.language_model.model.layers.1.self_attn.q_proj_moe_gen",
		}},
		{Cosmos3, Cosmos3, "layers.1.self_attn.to_q", []string{"base_model.model.layers.1.self_attn.to_q", "language_model.model.layers.1.self_attn.q_proj"}},
		{Cosmos3, Cosmos3, "layers.0.self_attn.to_add_out", []string{"net.language_model.model.layers.0.self_attn.o_proj_moe_gen"}},
		{Cosmos3, Cosmos3, "proj_in", []string{"net.vae2llm"}},
	} {
		for _, spelled := range c.spellings {
			t.Run(spelled, func(t *testing.T) {
				name := c.layer + ".weight"
				parts, err := adapt(t, c.model, save(t, adding(1, spelled, networks[c.network][name])), Options{StrictLoRA: true})
				if err != nil {
					t.Fatal(err)
				}
				for _, part := range parts {
					want := networks[part.Format]
					if part.Format == c.network {
						want = plus(want, name, 1)
					}
					wantWeights(t, part.Weights, want, 0)
				}
			})
		}
	}
}

func TestLoRAsOfOtherFamiliesAreNamed(t *testing.T) {
	q := plainModel(t)[toQ+".weight"]
	for _, c := range []struct {
		model       *Format
		layer, want string
	}{
		{Predict2, "lora_te_layers_0_self_attn_q_proj", "for Anima; use --model anima"},
		{Predict2, "net.crossattn_proj.0", "for Cosmos-Predict2.5"},
		{Predict2, "transformer.layers.0.self_attn.add_q_proj", "for Cosmos 3"},
		{Anima, "lora_te_encoder_block_0_layer_0_SelfAttention_q", "for Cosmos-Predict2;"},
		{Anima, "lora_unet_llm_adapter_blocks_9_self_attn_q_proj", "match no layer"},
		{Anima, "lora_te_layers_9_self_attn_q_proj", "match no layer"},
		{Anima, "layers.9.self_attn.q_proj", "match no layer"},
		{Anima, "lora_unet_llm_adapter_blocks_0_self_attn_q_proj", "does not fit the text adapter"},
		{Cosmos3, "diffusion_model.llm_adapter.blocks.0.self_attn.q_proj", "for Anima"},
		{Cosmos3, toQ, "for Cosmos-Predict2 or Cosmos-Predict2.5 or Anima"},
	} {
		_, err := adapt(t, c.model, save(t, adding(1, c.layer, q)), Options{})
		wantUsage(t, err, c.want)
	}

	// With only the layers that the two share, the header alone tells.
	path := saveWithHeader(t, adding(1, toQ, q), map[string]string{"ss_network_module": "networks.lora_anima"})
	_, err := adapt(t, Predict2, path, Options{StrictLoRA: true})
	wantUsage(t, err, "a LoRA for Anima")
	must(adapt(t, Anima, path, Options{StrictLoRA: true}))
	must(adapt(t, Predict2, path, Options{}))
}

func TestAlphaInTheHeader(t *testing.T) {
	base := plainModel(t)
	lora := adding(1, toQ, base[toQ+".weight"])
	added := func(tensors weights.Memory, header map[string]string, opt Options, want float32) {
		t.Helper()
		parts := must(adapt(t, Predict2, saveWithHeader(t, tensors, header), opt))
		wantWeights(t, parts[0].Weights, plus(base, toQ+".weight", want), 0)
	}
	strict := Options{StrictLoRA: true}
	for _, key := range []string{"alpha", "lora_alpha", "network_alpha", "ss_network_alpha"} {
		header := map[string]string{key: "0.5"}
		added(lora, header, strict, 0.25)
		added(lora, header, Options{}, 1)
		added(lora, header, Options{StrictLoRA: true, LoRAAlpha: 4}, 2)
		added(with(lora, weights.Memory{toQ + ".alpha": constant(8)}), header, strict, 4)
	}
	added(lora, map[string]string{"ss_network_alpha": "None"}, strict, 1)
	_, err := adapt(t, Predict2, saveWithHeader(t, lora, map[string]string{"alpha": "half"}), strict)
	wantUsage(t, err, `"half"`, "--lora-alpha")
}

func TestDifferencesAreAdded(t *testing.T) {
	const norm = "transformer_blocks.0.attn1.norm_q.weight"
	base := tinyNetworks(t)[Predict25]
	for _, suffixes := range [][2]string{{"diff", "diff_b"}, {"w_norm", "b_norm"}} {
		path := save(t, weights.Memory{
			"diffusion_model.blocks.0.self_attn.q_norm." + suffixes[0]: constant(2, base[norm].Shape...),
			"diffusion_model.crossattn_proj.0." + suffixes[1]:          constant(4, 10),
		})
		parts := must(adapt(t, Predict25, path, Options{LoRAScale: new(0.5), LoRAAlpha: 7, StrictLoRA: true}))
		wantWeights(t, parts[0].Weights, plus(plus(base, norm, 1), "crossattn_proj.0.bias", 2), 0)
	}
	_, err := adapt(t, Predict25, save(t, weights.Memory{"time_embed.norm.diff": constant(1, 99)}), Options{})
	wantUsage(t, err, "time_embed.norm.diff gives an update of [99], which does not fit")
}

func TestALoRAThatChangesNothingIsAnError(t *testing.T) {
	// Among so many weights, some are near enough to zero for any update to move them.
	r, weight := rand.New(rand.NewPCG(1, 2)), tensor.New(tensor.F32, 256, 256)
	for i := range weight.Floats() {
		weight.Floats()[i] = float32(r.NormFloat64())
	}
	base := weights.Memory{toQ + ".weight": weight.To(tensor.BF16), "proj_out.weight": weight}
	for _, c := range []struct {
		update float32
		opt    Options
		want   string
	}{
		{0, Options{StrictLoRA: true}, "is blank"},
		{0, Options{StrictLoRA: true, LoRAScale: new(0.0)}, ""},
		{0, Options{}, ""},
		{1e-5, Options{StrictLoRA: true, Precision: tensor.BF16}, "rounds away in bf16"},
		{1e-5, Options{StrictLoRA: true, Precision: tensor.F32}, ""},
		{1e-3, Options{StrictLoRA: true, Precision: tensor.BF16}, ""},
		{float32(math.NaN()), Options{StrictLoRA: true}, "NaN"},
	} {
		path := save(t, with(adding(0, "proj_out", weight), adding(c.update, toQ, weight)))
		part := &Part{Format: Predict2, Weights: base}
		_, err := Known.ApplyLoRA(path, c.opt, part)
		if c.want != "" {
			wantUsage(t, err, path, c.want)
		} else if err != nil {
			t.Errorf("an update of %v: %v", c.update, err)
		}
		part.Weights.Close()
	}
}
