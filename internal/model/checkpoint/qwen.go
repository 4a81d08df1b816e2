package checkpoint

import (
	"regexp"

	"cosmos/internal/ml/tensor"
)

// A language model's names start at embed_tokens, layers and norm. What transformers put before
// them, "model." or since its version 4.52 "model.language_model.", is the prefix.
var (
	qwenMark = regexp.MustCompile(`^(.*\.)?layers\.\d+\.self_attn\.q_proj\.weight$`)
	qwenSkip = regexp.MustCompile(`^(model\.)?(visual|lm_head)\.`)
)

// Qwen25VL is the language model of Qwen2.5-VL, and so of Cosmos-Reason1, without its vision tower and its head.
var Qwen25VL = &Format{
	Kind: TextEncoder, Folder: "text_encoder",
	Name: "a Qwen2.5-VL text encoder, as in Cosmos-Predict2.5", Family: "Cosmos-Predict2.5", Model: "2.5-2b",
	Wanted: "Cosmos-Reason1 (nvidia/Cosmos-Reason1-7B)",
	Mark:   qwenMark, Tell: ByTensor(`(^|\.)layers\.0\.self_attn\.q_proj\.bias$`), Skip: qwenSkip,
	Releases: []Release{{
		Name: "Qwen2.5-VL-7B",
		Shapes: map[string]tensor.Shape{
			"embed_tokens.weight":               {152064, 3584},
			"layers.27.self_attn.k_proj.weight": {4 * 128, 3584},
			"layers.27.mlp.up_proj.weight":      {18944, 3584},
			"layers.28.mlp.up_proj.weight":      nil,
		},
		Config: Config{
			"model_type": "qwen2_5_vl", "vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944,
			"num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4,
			"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e6,
			"rope_scaling": Config{"type": "mrope", "mrope_section": []int{16, 24, 24}},
		},
	}},
	LoRA: LoRANames{Prefix: textEncoderPrefix},
}

// QwenVision is the vision tower that is saved with [Qwen25VL]. It is not among [Known], where it would compete for the same files.
var QwenVision = &Format{
	Kind: TextEncoder, Folder: "text_encoder",
	Name: "a Qwen2.5-VL vision tower", Family: "Cosmos-Predict2.5", Model: "2.5-2b",
	Wanted: "a whole Qwen2.5-VL model with its vision tower, such as nvidia/Cosmos-Reason1-7B",
	Mark:   regexp.MustCompile(`^((?:.*\.)?visual\.)blocks\.\d+\.mlp\.gate_proj\.weight$`),
	Skip:   regexp.MustCompile(`^(lm_head|model\.(language_model|embed_tokens|layers|norm))\.`),
}

// Qwen3 is the language model Qwen3, without its head.
var Qwen3 = &Format{
	Kind: TextEncoder, Folder: "text_encoder",
	Name: "a Qwen3 text encoder, as in Anima", Family: "Anima", Model: "anima",
	Wanted: "Qwen3-0.6B-Base (ComfyUI's qwen_3_06b_base)",
	Mark:   qwenMark, Tell: ByTensor(`(^|\.)layers\.0\.self_attn\.q_norm\.weight$`), Skip: qwenSkip,
	Releases: []Release{{
		Name: "Qwen3-0.6B",
		Shapes: map[string]tensor.Shape{
			"embed_tokens.weight":               {151936, 1024},
			"layers.27.self_attn.q_proj.weight": {16 * 128, 1024},
			"layers.27.self_attn.k_proj.weight": {8 * 128, 1024},
			"layers.27.mlp.up_proj.weight":      {3072, 1024},
			"layers.28.mlp.up_proj.weight":      nil,
		},
		Config: qwen3Size{vocabulary: 151936, width: 1024, hidden: 3072, layers: 28, heads: 16, kvHeads: 8, headDim: 128}.config(),
	}},
	Infer: func(s *Shapes) Config {
		headDim := s.Extent("layers.0.self_attn.q_norm.weight", 0)
		return qwen3Size{
			vocabulary: s.Extent("embed_tokens.weight", 0), width: s.Extent("embed_tokens.weight", 1),
			hidden: s.Extent("layers.0.mlp.up_proj.weight", 0), layers: s.Layers("layers"), headDim: headDim,
			heads:   s.Extent("layers.0.self_attn.q_proj.weight", 0) / headDim,
			kvHeads: s.Extent("layers.0.self_attn.k_proj.weight", 0) / headDim,
		}.config()
	},
	LoRA: LoRANames{Prefix: textEncoderPrefix, Sign: regexp.MustCompile(`_qwen3_|^lora_te_layers_`)},
}

type qwen3Size struct{ vocabulary, width, hidden, layers, heads, kvHeads, headDim int }

// Reference: scripts/convert_anima_to_diffusers.py in diffusers.
func (s qwen3Size) config() Config {
	return Config{
		"model_type": "qwen3", "vocab_size": s.vocabulary, "hidden_size": s.width, "intermediate_size": s.hidden,
		"num_hidden_layers": s.layers, "num_attention_heads": s.heads, "num_key_value_heads": s.kvHeads, "head_dim": s.headDim,
		"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e6, "attention_bias": false,
	}
}
