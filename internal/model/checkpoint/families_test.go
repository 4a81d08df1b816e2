package checkpoint

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/weights"
)

// filled returns tensors that all differ. A name with %d stands for that tensor of each layer.
func filled(layers int, shapes map[string]tensor.Shape) weights.Memory {
	all := weights.Memory{}
	for pattern, shape := range shapes {
		for i := range layers {
			all[strings.Replace(pattern, "%d", fmt.Sprint(i), 1)] = tensor.New(tensor.F32, shape...)
		}
	}
	for i, name := range all.Names() {
		all[name].Floats()[0] = float32(i)
	}
	return all
}

// deepened returns a model of one block with that block repeated.
func deepened(model weights.Memory, list string, layers int) weights.Memory {
	for i := range layers {
		model = with(model, moved(model, list+".0.", fmt.Sprintf("%s.%d.", list, i)))
	}
	return model
}

var (
	tinyAdapter = filled(2, map[string]tensor.Shape{
		"embed.weight": {11, 6}, "out_proj.weight": {6, 8}, "out_proj.bias": {6},
		"blocks.%d.norm_cross_attn.weight": {8}, "blocks.%d.mlp.0.weight": {24, 8}, "blocks.%d.self_attn.q_proj.weight": {8, 8},
		"blocks.%d.cross_attn.k_proj.weight": {8, 5}, "blocks.%d.cross_attn.q_norm.weight": {4},
	})
	tinyQwen = filled(3, map[string]tensor.Shape{
		"embed_tokens.weight": {13, 5}, "norm.weight": {5}, "layers.%d.mlp.up_proj.weight": {7, 5},
		"layers.%d.self_attn.q_proj.weight": {8, 5}, "layers.%d.self_attn.k_proj.weight": {4, 5},
	})
	tinyQwen3   = with(tinyQwen, filled(3, map[string]tensor.Shape{"layers.%d.self_attn.q_norm.weight": {2}}))
	tinyQwen25  = with(tinyQwen, filled(3, map[string]tensor.Shape{"layers.%d.self_attn.q_proj.bias": {8}}))
	tinyCosmos3 = filled(2, map[string]tensor.Shape{
		"proj_in.weight": {6, 4}, "layers.%d.self_attn.to_q.weight": {8, 6}, "layers.%d.self_attn.add_q_proj.weight": {8, 6},
		"layers.%d.self_attn.to_add_out.weight": {6, 8}, "layers.%d.mlp_moe_gen.up_proj.weight": {9, 6},
	})
	tinyProjection = filled(1, map[string]tensor.Shape{"crossattn_proj.0.weight": {10, 30}, "crossattn_proj.0.bias": {10}})
)

func animaModel(t *testing.T) weights.Memory {
	return with(nativeModel(t), moved(tinyAdapter, "", "llm_adapter."))
}

// wantConfig checks the keys that want has.
func wantConfig(t *testing.T, text []byte, want string) {
	t.Helper()
	var got, wanted map[string]any
	if json.Unmarshal(text, &got) != nil || json.Unmarshal([]byte(want), &wanted) != nil {
		t.Fatalf("got the config %q, want %s", text, want)
	}
	for key := range wanted {
		if !reflect.DeepEqual(got[key], wanted[key]) {
			t.Errorf("%s is %v, want %v", key, got[key], wanted[key])
		}
	}
}

// wantSizeOfPlainModel checks what shapes can show against the config that diffusers wrote.
func wantSizeOfPlainModel(t *testing.T, text []byte) {
	t.Helper()
	var config Config
	if err := json.Unmarshal(mustOpen(t, "testdata", Predict2, Options{}).Config, &config); err != nil {
		t.Fatal(err)
	}
	want := Config{}
	for _, key := range []string{"in_channels", "out_channels", "num_attention_heads", "attention_head_dim", "mlp_ratio", "text_embed_dim", "adaln_lora_dim"} {
		want[key] = config[key]
	}
	wantConfig(t, text, string(want.text()))
}

func TestAnimaInOneFile(t *testing.T) {
	for _, prefix := range []string{"net.", "model.diffusion_model.", ""} {
		path := save(t, moved(deepened(animaModel(t), "blocks", 40), "", prefix))
		transformer := mustOpen(t, path, Anima, Options{})
		wantWeights(t, transformer.Weights, deepened(plainModel(t), "transformer_blocks", 40), 0)
		wantSizeOfPlainModel(t, transformer.Config)
		wantConfig(t, transformer.Config, `{"num_layers": 40, "rope_scale": [1, 4, 4]}`)

		adapter := mustOpen(t, path, AnimaAdapter, Options{})
		wantWeights(t, adapter.Weights, tinyAdapter, 0)
		wantConfig(t, adapter.Config, `{"target_vocab_size": 11, "target_dim": 6, "model_dim": 8, "source_dim": 5,
			"num_layers": 2, "num_attention_heads": 2, "mlp_ratio": 3}`)
		if transformer.Unused != nil || !AnimaAdapter.In(path) {
			t.Errorf("%q: unused %q, or no adapter", prefix, transformer.Unused)
		}
	}
	if AnimaAdapter.In("testdata/transformer") {
		t.Error("a bare transformer has an adapter")
	}
}

// ComfyUI saves a whole model under these prefixes.
func TestAnimaWithItsTextEncoderAndVAEInOneFile(t *testing.T) {
	wan, ours, _ := wanVAE()
	for _, prefixes := range [][3]string{
		{"model.diffusion_model.", "text_encoders.qwen3_06b.transformer.model.", "vae."},
		{"", "cond_stage_model.qwen3_06b.transformer.model.", "first_stage_model."},
	} {
		path := save(t, with(moved(animaModel(t), "", prefixes[0]), moved(tinyQwen3, "", prefixes[1]), moved(numbered(wan...), "", prefixes[2]),
			numbered(strings.TrimSuffix(prefixes[1], "transformer.model.")+"logit_scale")))
		var parameters int64
		for format, want := range map[*Format]weights.Memory{Anima: plainModel(t), AnimaAdapter: tinyAdapter, Qwen3: tinyQwen3, Wan21: numbered(ours...)} {
			part := mustOpen(t, path, format, Options{})
			wantWeights(t, part.Weights, want, 0)
			if part.Unused != nil || !format.In(path) {
				t.Errorf("%s: unused %q, or it is not found", format.Name, part.Unused)
			}
			for _, x := range want {
				parameters += int64(x.Shape.Len())
			}
		}
		if d := must(Known.Describe(path)); d.Family != "Anima" || len(d.Parts) != 3 || d.Parts[2].Kind != "VAE" || d.Parameters != parameters {
			t.Errorf("described as %+v", d)
		}
	}
}

func TestPredict25InOneFile(t *testing.T) {
	part := mustOpen(t, save(t, moved(with(nativeModel(t), tinyProjection), "", "net.")), Predict25, Options{})
	wantWeights(t, part.Weights, with(plainModel(t), tinyProjection), 0)
	wantSizeOfPlainModel(t, part.Config)
	wantConfig(t, part.Config, `{"use_crossattn_projection": true, "crossattn_proj_in_channels": 30,
		"encoder_hidden_states_channels": 10, "rope_scale": [1, 3, 3]}`)

	// Predict2's 14B has the same blocks, and another scale of RoPE.
	shapes := transformerShapes(5120, 72, 128, 36)
	shapes["net.crossattn_proj.0.weight"] = tensor.Shape{1024, 100352}
	part = mustOpen(t, hollow(t, shapes), Predict25, Options{})
	wantConfig(t, part.Config, `{"num_layers": 36, "rope_scale": [1, 3, 3]}`)
	if released := Predict25.ReleasedConfig("nvidia/Cosmos-Predict2.5-14B"); part.Release != "14B" || !slices.Equal(part.Config, released) {
		t.Errorf("the release is %q, whose config is %s", part.Release, released)
	}
}

func TestQwenLayouts(t *testing.T) {
	unread := func(visual string) weights.Memory {
		return numbered("lm_head.weight", visual+"blocks.0.attn.qkv.weight")
	}
	for _, c := range []struct {
		format *Format
		prefix string
		others weights.Memory
	}{
		{Qwen25VL, "model.", unread("visual.")},
		{Qwen25VL, "model.language_model.", unread("model.visual.")},
		{Qwen25VL, "language_model.", unread("visual.")},
		{Qwen3, "model.", nil},
		{Qwen3, "", numbered("lm_head.weight")},
	} {
		want := map[*Format]weights.Memory{Qwen25VL: tinyQwen25, Qwen3: tinyQwen3}[c.format]
		part := mustOpen(t, save(t, with(moved(want, "", c.prefix), c.others)), c.format, Options{})
		wantWeights(t, part.Weights, want, 0)
		if c.format == Qwen3 {
			wantConfig(t, part.Config, `{"model_type": "qwen3", "vocab_size": 13, "hidden_size": 5, "intermediate_size": 7,
				"num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 2, "rope_theta": 1e6}`)
		}
	}
}

func TestWan22Names(t *testing.T) {
	names := map[string]string{
		"conv2.bias":                        "post_quant_conv.bias",
		"decoder.conv1.bias":                "decoder.conv_in.bias",
		"decoder.middle.0.residual.0.gamma": "decoder.mid_block.resnets.0.norm1.gamma",
		"decoder.upsamples.0.upsamples.2.residual.2.weight":    "decoder.up_blocks.0.resnets.2.conv1.weight",
		"decoder.upsamples.0.upsamples.3.resample.1.weight":    "decoder.up_blocks.0.upsampler.resample.1.weight",
		"decoder.upsamples.2.upsamples.0.shortcut.bias":        "decoder.up_blocks.2.resnets.0.conv_shortcut.bias",
		"encoder.downsamples.1.downsamples.0.residual.3.gamma": "encoder.down_blocks.1.resnets.0.norm2.gamma",
		"encoder.downsamples.1.downsamples.2.time_conv.weight": "encoder.down_blocks.1.downsampler.time_conv.weight",
	}
	var original, ours []string
	for theirs, name := range names {
		original, ours = append(original, theirs), append(ours, name)
	}
	for _, names := range [][]string{original, ours} {
		wantWeights(t, mustOpen(t, save(t, numbered(names...)), Wan22, Options{}).Weights, numbered(ours...), 0)
	}
}

func TestEachFileIsOneNetwork(t *testing.T) {
	wan, _, _ := wanVAE()
	files := map[*Format]weights.Memory{
		Predict2: nativeModel(t), Predict25: with(nativeModel(t), tinyProjection), Anima: animaModel(t), Cosmos3: tinyCosmos3,
		T5: tinyT5, Qwen25VL: tinyQwen25, Qwen3: tinyQwen3,
		Wan21: numbered(wan...), Wan22: numbered(append(wan, "decoder.upsamples.0.upsamples.0.residual.2.weight")...),
	}
	for actual, tensors := range files {
		path := save(t, tensors)
		mustOpen(t, path, actual, Options{})
		if got := must(Known.Identify(path, actual.Kind)); got != actual {
			t.Errorf("%s is identified as %+v", actual.Name, got)
		}
		for wanted := range files {
			if wanted == actual {
				continue
			}
			_, err := Known.Open(path, wanted, Options{})
			if wanted.Kind == actual.Kind {
				wantUsage(t, err, path+" is "+actual.Name+"; use --model "+actual.Model)
			} else {
				wantUsage(t, err, "give it to "+flags[actual.Kind])
			}
		}
	}
}

func TestAnimaInTheDiffusersLayout(t *testing.T) {
	model := t.TempDir()
	saveAs(t, filepath.Join(model, "transformer", "diffusion_pytorch_model.safetensors"), plainModel(t))
	mustOpen(t, model, Predict2, Options{}) // nothing tells the two apart yet
	mustOpen(t, model, Anima, Options{})

	saveAs(t, filepath.Join(model, "text_conditioner", "diffusion_pytorch_model.safetensors"), tinyAdapter)
	wantWeights(t, mustOpen(t, model, AnimaAdapter, Options{}).Weights, tinyAdapter, 0)
	for _, path := range []string{model, filepath.Join(model, "transformer") + "/"} {
		_, err := Known.Open(path, Predict2, Options{})
		wantUsage(t, err, "use --model anima")
	}
	if d := must(Known.Describe(model)); d.Family != "Anima" || len(d.Parts) != 2 || d.Unsupported != "" {
		t.Errorf("described as %+v", d)
	}
}

func TestVariants(t *testing.T) {
	for name, want := range map[string]Variant{
		"natten/model.pt":            {},
		"model-480p-10fps.pt":        {Resolution: 480, FPS: 10},
		"Model_720P_16FPS-NATTEN.pt": {Resolution: 720, FPS: 16, Sparse: true},
		"model-distilled.pt":         {Distilled: true},
		"flattened-1080pro.pt":       {},
	} {
		if got := VariantOf(name); got != want {
			t.Errorf("%s is %+v", name, got)
		}
	}
	mustOpen(t, saveAs(t, filepath.Join(t.TempDir(), "model-natten.pt"), nativeModel(t)), Predict2, Options{Sparse: true})
}
