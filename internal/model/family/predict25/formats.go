package predict25

import (
	"regexp"

	"cosmos/internal/ml/tensor"
	"cosmos/internal/model/checkpoint"
)

// Transformer is the transformer of Cosmos-Predict2.5: Predict2's, and a projection of the text.
var Transformer = &checkpoint.Format{
	Kind: checkpoint.Transformer, Folder: "transformer",
	Name: "a Cosmos-Predict2.5 transformer", Family: "Cosmos-Predict2.5", Model: "2.5-2b",
	Wanted: "a Cosmos-Predict2.5 base checkpoint",
	Mark:   checkpoint.DiTMark, Tell: checkpoint.ByTensor(`\bcrossattn_proj\.`), Namer: checkpoint.NewDiTNamer,
	// Reference: scripts/convert_cosmos_to_diffusers.py in diffusers.
	Releases: []checkpoint.Release{predict25Release("2B", 16, 28), predict25Release("14B", 40, 36)},
	Infer: func(s *checkpoint.Shapes) checkpoint.Config {
		return withProjection(checkpoint.InferDiT(s, predict25RoPE), s.Extent(projectionWeight, 1), s.Extent(projectionWeight, 0))
	},
	LoRA: checkpoint.LoRANames{Prefix: checkpoint.TransformerPrefix, Layer: checkpoint.DiTLayer, Sign: regexp.MustCompile(`crossattn_proj_`)},
}

const projectionWeight = "crossattn_proj.0.weight"

var predict25RoPE = [3]float64{1, 3, 3}

func predict25Release(name string, heads, layers int) checkpoint.Release {
	const in, out = 28 * 3584, 1024 // all of the text encoder's layers, side by side
	r := checkpoint.DiTSize{Channels: 17, Heads: heads, HeadDim: 128, Layers: layers, RoPEScale: predict25RoPE}.Release(name, "nvidia/Cosmos-Predict2.5-"+name)
	r.Shapes[projectionWeight], r.Config = tensor.Shape{out, in}, withProjection(r.Config, in, out)
	return r
}

func withProjection(c checkpoint.Config, in, out int) checkpoint.Config {
	c["use_crossattn_projection"], c["crossattn_proj_in_channels"], c["encoder_hidden_states_channels"] = true, in, out
	return c
}

// Qwen25VL is the language model of Qwen2.5-VL, and so of Cosmos-Reason1, without its vision tower and its head.
var Qwen25VL = &checkpoint.Format{
	Kind: checkpoint.TextEncoder, Folder: "text_encoder",
	Name: "a Qwen2.5-VL text encoder, as in Cosmos-Predict2.5", Family: "Cosmos-Predict2.5", Model: "2.5-2b",
	Wanted: "Cosmos-Reason1 (nvidia/Cosmos-Reason1-7B)",
	Mark:   checkpoint.QwenMark, Tell: checkpoint.ByTensor(`(^|\.)layers\.0\.self_attn\.q_proj\.bias$`), Skip: checkpoint.QwenSkip,
	Releases: []checkpoint.Release{{
		Name: "Qwen2.5-VL-7B",
		Shapes: map[string]tensor.Shape{
			"embed_tokens.weight":               {152064, 3584},
			"layers.27.self_attn.k_proj.weight": {4 * 128, 3584},
			"layers.27.mlp.up_proj.weight":      {18944, 3584},
			"layers.28.mlp.up_proj.weight":      nil,
		},
		Config: checkpoint.Config{
			"model_type": "qwen2_5_vl", "vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944,
			"num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4,
			"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e6,
			"rope_scaling": checkpoint.Config{"type": "mrope", "mrope_section": []int{16, 24, 24}},
		},
	}},
	LoRA: checkpoint.LoRANames{Prefix: checkpoint.TextEncoderPrefix},
}
